// Initialization, error names, symbol look-up and the properties of the devices.
#include <dlfcn.h>
#include <pthread.h>

#include <cstdio>
#include <new>

#include "driver.h"

namespace {

const std::pair<int, int> H100_ATTRIBUTES[] = {
    {MAX_THREADS_PER_BLOCK, 1024},
    {MAX_BLOCK_DIM_X, 1024},
    {MAX_BLOCK_DIM_X + 1, 1024},
    {MAX_BLOCK_DIM_X + 2, 64},
    {MAX_GRID_DIM_X, 2147483647},
    {MAX_GRID_DIM_X + 1, 65535},
    {MAX_GRID_DIM_X + 2, 65535},
    {MAX_SHARED_PER_BLOCK, 48 << 10},
    {MAX_SHARED_PER_BLOCK_OPTIN, 227 << 10},
    {MAX_REGISTERS_PER_BLOCK, 65536},
    {MULTIPROCESSOR_COUNT, 132},
    {MAX_THREADS_PER_MULTIPROCESSOR, 2048},
    {COMPUTE_MAJOR, 9},
    {COMPUTE_MINOR, 0},
    {COOPERATIVE_LAUNCH, 1},
    {CLUSTER_LAUNCH, 1},
    {9, 64 << 10},    // constant memory
    {10, 32},         // warp size
    {38, 50 << 20},   // L2 cache
    {41, 1},          // unified addressing
    {81, 228 << 10},  // shared memory per multiprocessor
    {82, 65536},      // registers per multiprocessor
    {83, 1},          // managed memory
    {106, 32},        // blocks per multiprocessor
    {111, 1024},      // shared memory reserved per block
};

constexpr int ATTRIBUTE_COUNT = 256;
std::atomic<int> attributes[ATTRIBUTE_COUNT];

}  // namespace

int recorder::attribute(int which) { return attributes[which].load(std::memory_order_relaxed); }

EXPORT void recorder_configure(int devices, int record) {
    device_count = devices;
    recording = record;
    for (auto [which, value] : H100_ATTRIBUTES) attributes[which] = value;
    // A child must not inherit the lock from a thread that it does not have.
    pthread_atfork([] { state_mutex.lock(); }, [] { state_mutex.unlock(); },
                   [] { new (&state_mutex) std::recursive_mutex, forked_after_start = started.load(); });
}

// Returns the former value, or -1 if there is no such attribute.
EXPORT int recorder_set_attribute(int which, int value) {
    return which > 0 && which < ATTRIBUTE_COUNT ? attributes[which].exchange(value) : -1;
}

EXPORT Result cuInit(unsigned flags) {
    if (flags) return ERROR_INVALID_VALUE;
    return started = true, forked_after_start ? ERROR_NOT_INITIALIZED : SUCCESS;
}

EXPORT Result cuDriverGetVersion(int* version) { return *version = DRIVER_VERSION, SUCCESS; }
EXPORT Result cuDeviceGetCount(int* devices) { return *devices = device_count, SUCCESS; }
EXPORT Result cuDeviceTotalMem_v2(size_t* bytes, int) { return *bytes = DEVICE_BYTES, SUCCESS; }

EXPORT Result cuDeviceGet(int* device, int ordinal) {
    if (!is_device(ordinal)) return ERROR_INVALID_DEVICE;
    return *device = ordinal, SUCCESS;
}

EXPORT Result cuDeviceGetName(char* name, int capacity, int) {
    std::snprintf(name, capacity, "%s", DEVICE_NAME);
    return SUCCESS;
}

EXPORT Result cuDeviceGetUuid_v2(char* uuid, int device) {
    std::memset(uuid, device + 1, 16);
    return SUCCESS;
}

EXPORT Result cuDeviceGetAttribute(int* value, int which, int device) {
    if (!is_device(device)) return ERROR_INVALID_DEVICE;
    if (which <= 0 || which >= ATTRIBUTE_COUNT) return ERROR_INVALID_VALUE;
    return *value = attribute(which), SUCCESS;
}

EXPORT Result cuGetErrorName(int result, const char** text) {
    switch (result) {
#define X(name, code) \
    case code: return *text = "CUDA_" #name, SUCCESS;
        RECORDER_RESULTS(X)
#undef X
    }
    return *text = nullptr, ERROR_INVALID_VALUE;
}

EXPORT Result cuGetErrorString(int result, const char** text) {
    if (Result unknown = cuGetErrorName(result, text)) return unknown;
    return *text = result ? "refused by the recording driver" : "no error", SUCCESS;
}

// NVRTC asks for the driver's private tables, and carries on without them.
EXPORT Result cuGetExportTable(const void** table, const void*) {
    return *table = nullptr, ERROR_NOT_SUPPORTED;
}

EXPORT Result cuGetProcAddress_v2(const char* name, void** address, int version, uint64_t, int* status) {
    static void* const self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    *address = dlsym(self, (std::string(name) + "_v2").c_str());
    const bool wants_first = version < 12050 && std::string(name) == "cuStreamGetCtx";
    if (!*address || wants_first) *address = dlsym(self, name);
    // cuda.core will not start on a driver that lacks a function, even one that it never calls.
    if (!*address) *address = (void*)+[] { return ERROR_NOT_SUPPORTED; };
    if (status) *status = 0;
    return SUCCESS;
}
