from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from ..values.arithmetic cimport unlikely
from ..values.dtypes cimport TYPE_COUNT


cdef extern from * nogil:
    """
    #include <dlfcn.h>
    static thread_local const uint64_t* cubepack_included_keys;
    """
    const uint64_t* cached_included_keys "cubepack_included_keys"
    void* dlsym(void* library, const char* symbol)
    uint32_t __atomic_fetch_add(uint32_t* counter, uint32_t amount, int order)
    enum: __ATOMIC_SEQ_CST

cdef enum:
    TORCH_TYPES = 256  # its ScalarType is one byte

ctypedef PyObject* (*OldWrap)(void* tensor) except +
ctypedef unsigned char (*RequiresGrad)(char* implementation) noexcept

# torch's stable C functions, in the order of FUNCTIONS. A tensor is a handle, and a status other than 0 a failure.
cdef struct Functions:
    int32_t (*get_data_ptr)(void* tensor, char** out) noexcept
    int32_t (*get_dim)(void* tensor, int64_t* out) noexcept
    int32_t (*get_sizes)(void* tensor, int64_t** out) noexcept
    int32_t (*get_strides)(void* tensor, int64_t** out) noexcept
    int32_t (*get_dtype)(void* tensor, int32_t* out) noexcept
    int32_t (*get_device_index)(void* tensor, int32_t* out) noexcept
    unsigned char (*grad_mode_is_enabled)() noexcept
    int32_t (*device_type_cpu)() noexcept
    int32_t (*device_type_cuda)() noexcept
    int32_t (*empty_strided)(
        int64_t rank, const int64_t* shape, const int64_t* strides, int32_t dtype, int32_t device_type,
        int32_t device_index, void** out,
    ) noexcept nogil
    int32_t (*delete_tensor_object)(void* tensor) noexcept

# Byte offsets: `handle` is in a Python tensor, `version` in a version counter, and the rest in a TensorImpl.
cdef struct Offsets:
    size_t handle, keys, autograd, counter, version

# Sets of dispatch keys.
cdef struct Keys:
    uint64_t ordinary  # all that a dense CPU or CUDA tensor may have
    uint64_t cuda
    uint64_t watching  # a thread includes one of these while it traces, or has a dispatch mode


cdef class TorchAbi:
    cdef Functions call
    cdef Offsets at
    cdef Keys keys
    cdef void* library
    cdef bytes thread_keys_symbol
    cdef int32_t (*to_python)(void* tensor, PyObject* cls, PyObject** out) noexcept  # NULL before torch 2.14
    cdef OldWrap old_wrap  # does the same in older releases
    cdef RequiresGrad requires_grad  # NULL if torch does not export it
    cdef signed char our_types[TORCH_TYPES]
    cdef int32_t torch_types[TYPE_COUNT]


cdef inline char** handle_of(TorchAbi abi, PyObject* tensor) noexcept:
    """The at::Tensor in a Python tensor, which is a pointer to the TensorImpl."""
    return <char**>(<char*>tensor + abi.at.handle)


cdef inline uint64_t word_at(char** handle, size_t offset) noexcept:
    return (<uint64_t*>(handle[0] + offset))[0]


cdef inline void raise_version(TorchAbi abi, char** handle) noexcept:
    cdef char* counter = <char*>word_at(handle, abi.at.counter)
    if counter != NULL:  # an inference tensor has none
        __atomic_fetch_add(<uint32_t*>(counter + abi.at.version), 1, __ATOMIC_SEQ_CST)


cdef inline bint is_watched(TorchAbi abi) noexcept:
    """Whether a tracer or a dispatch mode sees what this thread asks of torch."""
    cdef const uint64_t** included = &cached_included_keys
    if unlikely(included[0] == NULL):
        included[0] = <const uint64_t*>dlsym(abi.library, abi.thread_keys_symbol)  # it gives this thread's copy
    return included[0][0] & abi.keys.watching != 0
