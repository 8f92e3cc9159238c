// Replacements for the functions of cupy_backends.cuda.api.runtime, with Cython's calling convention: the GIL
// is held, failure is a Python exception, and trailing arguments that a replacement does not need are left
// off.
#include <Python.h>

#include "driver.h"

namespace {

// How Cython passes one optional argument.
struct OptionalInt {
    int given, value;
};

// The runtime's error codes equal the driver's for everything that this driver returns.
bool raised(Result result) {
    if (result == SUCCESS) return false;
    if (PyObject* runtime = PyImport_ImportModule("cupy_backends.cuda.api.runtime")) {
        Py_XDECREF(PyObject_CallMethod(runtime, "check_status", "i", int(result)));
        Py_DECREF(runtime);
    }
    return true;
}

PyObject* none_or_raise(Result result) { return raised(result) ? nullptr : Py_NewRef(Py_None); }

// Like the runtime, give a thread with no context that of device 0.
void bind_context() {
    started = true;
    if (current_device() == NO_DEVICE) cuCtxSetCurrent(context_of(0));
}

template <class T, class Call>
T fetch(T on_failure, Call call) {
    bind_context();
    T value{};
    return raised(call(&value)) ? on_failure : value;
}

template <class Call>
Handle create(Call call) {
    return fetch(Handle(0), call);
}

}  // namespace

// CuPy does this once for each thread and device, and from then on trusts that the context is there.
EXPORT PyObject* cupy__ensure_context() {
    static thread_local uint64_t ensured;
    const uint64_t device = uint64_t(1) << std::max(current_device(), 0);
    if (!(ensured & device)) bind_context();
    return ensured |= device, none_or_raise(SUCCESS);
}

EXPORT int cupy_driverGetVersion() { return DRIVER_VERSION; }
EXPORT int cupy_getDeviceCount() { return device_count; }
EXPORT int cupy_getDevice() { return std::max(current_device(), 0); }
EXPORT int cupy_deviceCanAccessPeer() { return 0; }
EXPORT PyObject* cupy_deviceSynchronize() { return bind_context(), none_or_raise(cuCtxSynchronize()); }
EXPORT PyObject* cupy_memGetInfo() { return Py_BuildValue("nn", DEVICE_BYTES, DEVICE_BYTES); }

EXPORT PyObject* cupy_setDevice(int device) {
    return none_or_raise(is_device(device) ? cuCtxSetCurrent(context_of(device)) : ERROR_INVALID_DEVICE);
}

EXPORT int cupy_deviceGetAttribute(int which, int device) {
    int value;
    return raised(cuDeviceGetAttribute(&value, which, device)) ? -1 : value;
}

EXPORT PyObject* cupy_getDeviceProperties(int device) {
    if (!is_device(device)) return none_or_raise(ERROR_INVALID_DEVICE);
    return Py_BuildValue("{sysnsisisi}", "name", DEVICE_NAME, "totalGlobalMem", DEVICE_BYTES, "major",
                         attribute(COMPUTE_MAJOR), "minor", attribute(COMPUTE_MINOR), "multiProcessorCount",
                         attribute(MULTIPROCESSOR_COUNT));
}

// Memory

EXPORT Handle cupy_malloc(size_t size) {
    return create([=](Handle* p) { return allocate(p, size, DEVICE); });
}
EXPORT Handle cupy_mallocManaged(size_t size) {
    return create([=](Handle* p) { return allocate(p, size, MANAGED); });
}
EXPORT Handle cupy_hostAlloc(size_t size) {
    return create([=](Handle* p) { return allocate(p, size, PINNED); });
}
EXPORT PyObject* cupy_free(uintptr_t pointer) { return bind_context(), none_or_raise(release(pointer)); }
EXPORT PyObject* cupy_freeHost(uintptr_t pointer) { return cupy_free(pointer); }
EXPORT PyObject* cupy_memcpy(uintptr_t to, uintptr_t from, size_t size) {
    return none_or_raise(cuMemcpy(to, from, size));
}
EXPORT PyObject* cupy_memcpyPeer(uintptr_t to, int, uintptr_t from, int, size_t size) {
    return cupy_memcpy(to, from, size);
}
EXPORT PyObject* cupy_memset(uintptr_t to, int value, size_t size) {
    return none_or_raise(cuMemsetD8_v2(to, value, size));
}
EXPORT PyObject* cupy_memsetAsync(uintptr_t to, int value, size_t size, Handle stream) {
    return none_or_raise(cuMemsetD8Async(to, value, size, stream));
}
EXPORT int cupy_pointerGetMemoryType(uintptr_t pointer) { return allocation_at(pointer).kind; }

EXPORT PyObject* cupy_memcpyAsync(uintptr_t to, uintptr_t from, size_t size, int, Handle stream) {
    return none_or_raise(cuMemcpyAsync(to, from, size, stream));
}

EXPORT PyObject* cupy_memcpyPeerAsync(uintptr_t to, int, uintptr_t from, int, size_t size, Handle stream) {
    return none_or_raise(cuMemcpyAsync(to, from, size, stream));
}

EXPORT PyObject* cupy_pointerGetAttributes(uintptr_t pointer) {
    constexpr int INVALID_DEVICE_ID = -2;
    const Allocation owner = allocation_at(pointer);
    const bool known = owner.kind != UNREGISTERED;
    PyObject* runtime = PyImport_ImportModule("cupy_backends.cuda.api.runtime");
    if (!runtime) return nullptr;
    PyObject* attributes =
        PyObject_CallMethod(runtime, "PointerAttributes", "inni", known ? owner.device : INVALID_DEVICE_ID,
                            known ? pointer : 0, owner.kind == DEVICE ? 0 : pointer, int(owner.kind));
    Py_DECREF(runtime);
    return attributes;
}

// Streams and events

EXPORT Handle cupy_streamCreateWithPriority(unsigned flags, int priority) {
    return create([=](Handle* stream) { return cuStreamCreateWithPriority(stream, flags, priority); });
}

EXPORT Handle cupy_streamCreateWithFlags(unsigned flags) { return cupy_streamCreateWithPriority(flags, 0); }
EXPORT Handle cupy_streamCreate() { return cupy_streamCreateWithFlags(0); }
EXPORT PyObject* cupy_streamDestroy(Handle stream) { return none_or_raise(cuStreamDestroy_v2(stream)); }
EXPORT PyObject* cupy_streamSynchronize(Handle stream) {
    return bind_context(), none_or_raise(cuStreamSynchronize(stream));
}
EXPORT PyObject* cupy_streamQuery() { return PyLong_FromLong(SUCCESS); }
EXPORT unsigned cupy_streamGetFlags(Handle stream) {
    return fetch(0u, [=](unsigned* flags) { return cuStreamGetFlags(stream, flags); });
}
EXPORT int cupy_streamGetPriority(Handle stream) {
    return fetch(0, [=](int* priority) { return cuStreamGetPriority(stream, priority); });
}

EXPORT PyObject* cupy_streamWaitEvent(Handle stream, Handle event) {
    return bind_context(), none_or_raise(cuStreamWaitEvent(stream, event, 0));
}

EXPORT Handle cupy_eventCreateWithFlags(unsigned flags) {
    return create([=](Handle* event) { return cuEventCreate(event, flags); });
}
EXPORT Handle cupy_eventCreate() { return cupy_eventCreateWithFlags(0); }
EXPORT PyObject* cupy_eventDestroy(Handle event) { return none_or_raise(cuEventDestroy_v2(event)); }
EXPORT PyObject* cupy_eventRecord(Handle event, Handle stream) {
    return bind_context(), none_or_raise(cuEventRecord(event, stream));
}
EXPORT PyObject* cupy_eventSynchronize(Handle event) { return none_or_raise(cuEventSynchronize(event)); }
EXPORT PyObject* cupy_eventQuery() { return PyLong_FromLong(SUCCESS); }
EXPORT float cupy_eventElapsedTime() { return 0; }

// Capture and graphs

EXPORT int cupy_streamIsCapturing(Handle stream) {
    return fetch(-1, [=](int* status) { return cuStreamIsCapturing(stream, status); });
}
EXPORT PyObject* cupy_streamBeginCapture(Handle stream, int, const OptionalInt* mode) {
    return none_or_raise(cuStreamBeginCapture_v2(stream, mode && mode->given ? mode->value : RELAXED_CAPTURE));
}
EXPORT Handle cupy_streamEndCapture(Handle stream) {
    return create([=](Handle* graph) { return cuStreamEndCapture(stream, graph); });
}
EXPORT Handle cupy_graphInstantiate(Handle graph) {
    return create([=](Handle* exec) { return cuGraphInstantiateWithFlags(exec, graph, 0); });
}
EXPORT PyObject* cupy_graphLaunch(Handle exec, Handle stream) {
    return bind_context(), none_or_raise(cuGraphLaunch(exec, stream));
}
EXPORT PyObject* cupy_graphUpload() { return none_or_raise(SUCCESS); }
EXPORT PyObject* cupy_graphDestroy(Handle graph) { return none_or_raise(cuGraphDestroy(graph)); }
EXPORT PyObject* cupy_graphExecDestroy(Handle exec) { return none_or_raise(cuGraphExecDestroy(exec)); }
