"""XLA's handlers. They never take the GIL: the executor has checked and packed the call when it was lowered.

That launch travels in the XLA program, as the call's one attribute:

    LaunchHeader | a Binding for each buffer | where each parameter starts | their bytes | each Map

It names its code by a digest and holds no address, so XLA's compilation cache may keep it.
"""

from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.stdio cimport snprintf
from libc.string cimport memcpy, memset
from libcpp.mutex cimport mutex
from libcpp.unordered_map cimport unordered_map

from ..arrays.group cimport NEW_WORKSPACE
from ..arrays.view cimport HOST
from ..call.prepared cimport PreparedCall
from ..launch.driver cimport driver
from ..launch.executable cimport Launch
from ..launch.tensor_maps cimport HostMap, PackedMap, context_for_maps, encode_map
from ..values.arithmetic cimport alloca


cdef extern from "xla_ffi.h" nogil:
    enum:
        XLA_MAJOR, XLA_OLDEST_MINOR, XLA_MINOR
        XLA_METADATA_EXTENSION, XLA_STRING_ATTRIBUTE, XLA_MAY_BE_CAPTURED
        XLA_FAILED_PRECONDITION, XLA_INTERNAL

    struct XlaError
    struct XlaExtension:
        int type

    struct XlaHeader:
        size_t struct_size
        XlaExtension* extension

    struct XlaVersion:
        XlaHeader header
        int major, minor

    struct XlaMetadata:
        XlaVersion version
        uint32_t traits

    struct XlaMetadataExtension:
        XlaMetadata* metadata

    struct XlaBuffer:
        void* data
        int64_t rank
        int64_t* dims

    struct XlaBuffers:
        int64_t size
        XlaBuffer** buffers

    struct XlaBytes:
        const char* data
        size_t size

    struct XlaAttributes:
        int64_t size
        int* types
        void** values

    struct XlaErrorRequest:
        XlaHeader header
        const char* message
        int code

    struct XlaStreamRequest:
        XlaHeader header
        void* context
        void* stream

    struct XlaDeviceRequest:
        XlaHeader header
        void* context
        int32_t ordinal

    struct XlaApi:
        XlaHeader header
        XlaVersion version
        XlaError* (*create_error)(XlaErrorRequest*) noexcept nogil
        XlaError* (*get_stream)(XlaStreamRequest*) noexcept nogil
        XlaError* (*get_device)(XlaDeviceRequest*) noexcept nogil

    struct XlaCallFrame:
        XlaHeader header
        const XlaApi* api
        void* context
        XlaBuffers operands, results
        XlaAttributes attributes

cdef extern from "<fenv.h>" nogil:
    ctypedef struct fenv_t:
        pass

    const fenv_t* FE_DFL_ENV
    int fegetenv(fenv_t* environment)
    int fesetenv(const fenv_t* environment)

cdef enum:
    MESSAGE_BYTES = 1024
    INVALID_VALUE = 1  # a CUresult

# What an executable's `detached_entry()` gives. Unless it returns 0, it has written the message.
ctypedef int (*DetachedEntry)(PyObject* executable, const Launch*, void* stream, char*, size_t) noexcept nogil

cdef struct Code:
    DetachedEntry entry
    PyObject* executable
    const char* name
    void* map_context  # in which its tensor maps are encoded; NULL on the CPU, or if it has none

cdef struct LaunchHeader:
    uint64_t digest  # 0 if there is nothing to launch
    uint64_t buffer_count, parameter_count, packed_bytes, map_count
    Launch launch

cdef struct Binding:
    uint64_t index  # among the operands and then the results
    uint64_t size, alignment  # in elements, and in bytes
    uint64_t at  # where its address goes among the parameters' bytes

cdef struct Map:
    HostMap described  # with the number of its Binding in place of its address
    uint64_t position  # among the parameters

cdef mutex codes_lock
cdef unordered_map[uint64_t, Code] codes  # by digest plus device
cdef dict kept = {}  # what `codes` points to; a compiled XLA program may run at any later time


def attribute_of(PreparedCall prepared not None, uint64_t digest, bindings, starts, bytes packed not None, mapped):
    """Loads the call's code for the handlers, and gives the attribute with which they launch it.

    `packed` has the parameters at `starts`, without the buffers' addresses. `mapped` lists each tensor map's binding
    and its position among the parameters.
    """
    cdef Map each
    cdef void* map_context = NULL
    cdef LaunchHeader header
    cdef Binding binding
    cdef Launch launch = prepared.launch[0]
    memset(&header, 0, sizeof(header))  # its padding too, since XLA's cache looks at the bytes
    prepared.load()
    if prepared.executable is not None:
        header.digest = digest
        if mapped and prepared.arrays.device != HOST:
            map_context = context_for_maps(prepared.arrays.device, prepared.executable.name).handle
        offer(prepared.executable, digest + prepared.arrays.device, map_context)
    header.buffer_count, header.parameter_count = len(bindings), len(starts)
    header.packed_bytes, header.map_count = len(packed), len(mapped)
    header.launch.grid, header.launch.block = launch.grid, launch.block
    header.launch.shared_bytes, header.launch.cooperative = launch.shared_bytes, launch.cooperative
    header.launch.pdl = launch.pdl
    if launch.cluster[0]:
        header.launch.cluster = launch.cluster
    parts = [(<char*>&header)[:sizeof(header)]]
    for index, size, alignment, at in bindings:
        binding = Binding(index, size, alignment, at)
        parts.append((<char*>&binding)[:sizeof(binding)])
    parts += [*[start.to_bytes(8, "little") for start in starts], packed]
    for index, position in mapped:
        each.described = (<PackedMap*>launch.params[<size_t>position]).described
        each.described.address, each.position = index, position
        parts.append((<char*>&each)[:sizeof(each)])
    return b"".join(parts)


def workspace_words(PreparedCall prepared not None):
    """The length of the workspace that the call has allocated, or 0."""
    if prepared.leaves is None:
        raise TypeError("a PreparedCall comes from a kernel")
    return prepared.arrays.views[prepared.arrays.count - 1].size if prepared.arrays.needs & NEW_WORKSPACE else 0


cdef int offer(executable, uint64_t key, void* map_context) except -1:
    cdef Code code
    cdef bytes name
    executable, name = kept.setdefault(executable, (executable, executable.name.encode()))
    code = Code(<DetachedEntry><size_t>executable.detached_entry(), <PyObject*>executable, name, map_context)
    codes_lock.lock()
    try:
        codes[key] = code
    finally:
        codes_lock.unlock()
    return 0


def handlers():
    """A capsule for each of JAX's platforms."""
    return {"cpu": PyCapsule_New(<void*>on_cpu, NULL, NULL), "CUDA": PyCapsule_New(<void*>on_cuda, NULL, NULL)}


cdef XlaError* on_cpu(XlaCallFrame* frame) noexcept nogil:
    cdef fenv_t theirs
    if answers_query(frame, 0):
        return NULL
    cdef XlaError* error = version_error(frame.api)
    if error == NULL:
        # XLA's threads flush subnormal numbers to zero, and a pool that started here would inherit that.
        fegetenv(&theirs)
        fesetenv(FE_DFL_ENV)
        error = run_attribute(frame, HOST, NULL)
        fesetenv(&theirs)
    return error


cdef XlaError* on_cuda(XlaCallFrame* frame) noexcept nogil:
    cdef XlaStreamRequest stream = XlaStreamRequest(XlaHeader(sizeof(XlaStreamRequest), NULL), frame.context, NULL)
    cdef XlaDeviceRequest device = XlaDeviceRequest(XlaHeader(sizeof(XlaDeviceRequest), NULL), frame.context, 0)
    if answers_query(frame, XLA_MAY_BE_CAPTURED):
        return NULL
    cdef XlaError* error = version_error(frame.api)
    if error == NULL:
        error = frame.api.get_stream(&stream)
    if error == NULL:
        error = frame.api.get_device(&device)
    return run_attribute(frame, device.ordinal, stream.stream) if error == NULL else error


cdef bint answers_query(XlaCallFrame* frame, uint32_t traits) noexcept nogil:
    """XLA asks for a handler's version when it is registered, and refuses one that it does not support."""
    if frame.header.extension == NULL or frame.header.extension.type != XLA_METADATA_EXTENSION:
        return False
    cdef XlaMetadata* metadata = (<XlaMetadataExtension*>frame.header.extension).metadata
    cdef int minor = XLA_OLDEST_MINOR if frame.api == NULL else frame.api.version.minor
    metadata.version = XlaVersion(XlaHeader(sizeof(XlaVersion), NULL), XLA_MAJOR, min(minor, <int>XLA_MINOR))
    metadata.traits = traits
    return True


cdef XlaError* version_error(const XlaApi* api) noexcept nogil:
    cdef char message[MESSAGE_BYTES]
    if api.version.major == XLA_MAJOR and api.header.struct_size >= sizeof(XlaApi):
        return NULL
    snprintf(
        message, sizeof(message), "the handler is for version %d.%d of XLA's FFI, but this jaxlib has %d.%d",
        <int>XLA_MAJOR, <int>XLA_MINOR, api.version.major, api.version.minor,
    )
    return new_error(api, XLA_FAILED_PRECONDITION, "jax_op", message)


cdef XlaError* run_attribute(const XlaCallFrame* frame, int device, void* stream) noexcept nogil:
    cdef char message[MESSAGE_BYTES]
    cdef LaunchHeader header
    cdef Code code
    cdef Binding binding
    cdef const XlaBuffer* buffer
    cdef size_t k
    cdef const char* rest = read_header(&frame.attributes, &header)
    if rest != NULL and header.digest == 0:
        return NULL
    if rest == NULL or not find_code(header.digest + device, &code):
        return new_error(
            frame.api, XLA_FAILED_PRECONDITION, "jax_op",
            "this program's kernel is not loaded on this device; lower the function in this process first",
        )
    cdef const char* starts = rest + header.buffer_count * sizeof(Binding)
    cdef const char* given = starts + 8 * header.parameter_count
    cdef char* packed = <char*>alloca(header.packed_bytes + 8)  # a string's bytes are not aligned
    cdef void** addresses = <void**>alloca(header.buffer_count * sizeof(void*))
    cdef uint64_t start = 0
    memcpy(packed, given, header.packed_bytes)
    header.launch.params = <void**>alloca(header.parameter_count * sizeof(void*))
    for k in range(header.parameter_count):
        memcpy(&start, starts + 8 * k, 8)
        header.launch.params[k] = packed + min(start, header.packed_bytes)
    for k in range(header.buffer_count):
        memcpy(&binding, rest, sizeof(binding))
        rest += sizeof(binding)
        buffer = buffer_at(frame, binding.index)
        if buffer == NULL or size_of(buffer) != binding.size or <size_t>buffer.data % binding.alignment:
            snprintf(
                message, sizeof(message), "XLA's buffer %zu must have %zu elements and be aligned to %zu bytes",
                <size_t>binding.index, <size_t>binding.size, <size_t>binding.alignment,
            )
            return new_error(frame.api, XLA_FAILED_PRECONDITION, code.name, message)
        addresses[k] = buffer.data
        memcpy(packed + min(binding.at, header.packed_bytes), &buffer.data, 8)
    cdef PackedMap* maps = <PackedMap*>alloca(header.map_count * sizeof(PackedMap))
    cdef int status = pack_maps(&header, given + header.packed_bytes, addresses, maps, code.map_context)
    if status:
        snprintf(message, sizeof(message), "a tensor map could not be encoded: CUDA error %d", status)
        return new_error(frame.api, XLA_INTERNAL, code.name, message)
    if code.entry(code.executable, &header.launch, stream, message, sizeof(message)):
        return new_error(frame.api, XLA_INTERNAL, code.name, message)
    return NULL


cdef int pack_maps(
    const LaunchHeader* header, const char* given, void** addresses, PackedMap* maps, void* context
) noexcept nogil:
    """Points them at XLA's buffers, and returns the driver's status."""
    cdef Map each
    cdef void* popped
    cdef size_t k
    cdef int status = 0
    for k in range(header.map_count):
        memcpy(&each, given + k * sizeof(Map), sizeof(Map))
        if each.described.address >= header.buffer_count or each.position >= header.parameter_count:
            return INVALID_VALUE
        each.described.address = <uint64_t>addresses[each.described.address]
        maps[k].described = each.described
        header.launch.params[each.position] = memcpy(maps[k].bytes, &each.described, sizeof(HostMap))
    if context != NULL:
        status = driver.cuCtxPushCurrent_v2(context)
        if status == 0:
            for k in range(header.map_count):
                status = status or encode_map(&maps[k])
            driver.cuCtxPopCurrent_v2(&popped)
    return status


cdef const char* read_header(const XlaAttributes* attributes, LaunchHeader* header) noexcept nogil:
    """Gives what follows the LaunchHeader, or NULL if the attribute is not one."""
    if attributes.size != 1 or attributes.types[0] != XLA_STRING_ATTRIBUTE:
        return NULL
    cdef const XlaBytes* text = <const XlaBytes*>attributes.values[0]
    if text.size < sizeof(LaunchHeader):
        return NULL
    memcpy(header, text.data, sizeof(LaunchHeader))
    cdef size_t rest = header.buffer_count * sizeof(Binding) + 8 * header.parameter_count + header.packed_bytes
    if (
        max(header.buffer_count, header.parameter_count, header.packed_bytes, header.map_count) > text.size
        or sizeof(LaunchHeader) + rest + header.map_count * sizeof(Map) != text.size
    ):
        return NULL
    return text.data + sizeof(LaunchHeader)


cdef bint find_code(uint64_t key, Code* code) noexcept nogil:
    codes_lock.lock()
    cdef bint found = codes.count(key)
    if found:
        code[0] = codes[key]
    codes_lock.unlock()
    return found


cdef const XlaBuffer* buffer_at(const XlaCallFrame* frame, uint64_t index) noexcept nogil:
    if index < <uint64_t>frame.operands.size:
        return frame.operands.buffers[index]
    index -= frame.operands.size
    return frame.results.buffers[index] if index < <uint64_t>frame.results.size else NULL


cdef uint64_t size_of(const XlaBuffer* buffer) noexcept nogil:
    cdef uint64_t size = 1
    cdef int64_t d
    for d in range(buffer.rank):
        size *= buffer.dims[d]
    return size


cdef XlaError* new_error(const XlaApi* api, int code, const char* who, const char* cause) noexcept nogil:
    cdef char message[2 * MESSAGE_BYTES]
    cdef XlaErrorRequest request = XlaErrorRequest(XlaHeader(sizeof(XlaErrorRequest), NULL), &message[0], code)
    snprintf(message, sizeof(message), "%s(): %s", who, cause)
    return api.create_error(&request)
