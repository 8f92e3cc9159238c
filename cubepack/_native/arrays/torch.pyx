"""torch's tensors, through DLPack's C exchange API and, where they are seen to work, its own structs."""

cimport cython
from cpython.exc cimport PyErr_Clear
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid
from libc.stdint cimport int32_t, intptr_t, uint32_t, uint64_t
from libc.string cimport memcmp, memset

from ..values.dtypes cimport UNSUPPORTED, is_complex, size_shift
from .dlpack cimport DL_CUDA, DLTensor, code_of, device_of
from .readers cimport Reader
from .view cimport HOST, UPDATES, View, measure


cdef struct DLPackExchangeAPI:
    uint32_t major, minor
    void* unused[4]
    int (*describe)(void* source, DLTensor* out) noexcept  # sets an exception if it fails
    int (*current_work_stream)(int32_t device_type, int32_t device_id, void** out) except -1

ctypedef void (*BumpVersion)(const void* tensor) except +
ctypedef void (*Describe)(const void* tensor, DLTensor* out) except +


cdef class TorchReader(Reader):
    """Reads ordinary tensors natively. All others go to `describe`, which reads or refuses them by name.

    `exchange_api` is torch's capsule, or None if it has none.
    """

    cdef const DLPackExchangeAPI* api
    cdef object is_neg, is_conj, is_grad_enabled, increment_version
    cdef size_t keys_offset, autograd_offset  # in a TensorImpl; 0 if unknown
    cdef uint64_t lazy_keys
    cdef BumpVersion bump_version
    cdef Describe describe_in_place

    def __init__(self, allocator, exchange_api, is_neg, is_conj, is_grad_enabled, increment_version):
        Reader.__init__(self, allocator, False)
        self.is_neg, self.is_conj = is_neg, is_conj
        self.is_grad_enabled, self.increment_version = is_grad_enabled, increment_version
        if PyCapsule_IsValid(exchange_api, "dlpack_exchange_api"):
            self.api = <const DLPackExchangeAPI*>PyCapsule_GetPointer(exchange_api, "dlpack_exchange_api")
            if self.api.major != 1 or self.api.describe == NULL:
                self.api = NULL

    def find_dispatch_keys(self, samples, uint64_t lazy_keys):
        """Looks for a tensor's dispatch keys in its struct, to read the conj and neg bits without a call.

        `samples` pairs tensors with their keys. Returns whether one place agrees with them all.
        """
        cdef size_t offset
        if any([<size_t>implementation_of(tensor) != tensor._cdata for tensor, _ in samples]):
            return False
        for offset in range(8, <size_t>TENSOR_STRUCT_BYTES, 8):
            if all([word_at(tensor, offset) == keys for tensor, keys in samples]):
                self.keys_offset, self.lazy_keys = offset, lazy_keys
                return True
        return False

    def find_description(self, sample, size_t describe):
        """After `find_dispatch_keys` has passed: takes the function at `describe`, if it agrees with the exchange API.

        That API wraps it, and spends more on a second reference to the tensor than on describing it.
        """
        cdef DLTensor wrapped, direct
        memset(&wrapped, 0, sizeof(DLTensor))
        memset(&direct, 0, sizeof(DLTensor))
        if self.api != NULL and self.fill(sample, &wrapped):
            (<Describe>describe)(handle_of(sample), &direct)
            if memcmp(&wrapped, &direct, sizeof(DLTensor)) == 0:
                self.describe_in_place = <Describe>describe

    def find_autograd_state(self, plain, tracked, size_t bump_version):
        """After `find_dispatch_keys` has passed: takes direct routes for outputs, each if it is seen to work.

        The two tensors differ only in that `tracked` requires grad. `bump_version` is a function's address.
        """
        offsets = [
            offset for offset in range(8, <size_t>TENSOR_STRUCT_BYTES, 8)
            if not word_at(plain, offset) and word_at(tracked, offset)
        ]
        if len(offsets) == 1:
            self.autograd_offset = offsets[0]
        version = plain._version
        (<BumpVersion>bump_version)(handle_of(plain))
        if plain._version == version + 1:
            self.bump_version = <BumpVersion>bump_version

    @cython.final
    cdef inline bint fill(self, source, DLTensor* tensor) except -1:
        """False if torch cannot describe it."""
        if self.describe_in_place != NULL:
            try:
                self.describe_in_place(handle_of(source), tensor)
            except Exception:
                return False
        elif self.api.describe(<PyObject*>source, tensor):
            PyErr_Clear()
            return False
        return True

    @cython.final
    cdef inline bint requires_grad(self, source) except -1:
        if self.autograd_offset and not word_at(source, self.autograd_offset):
            return False
        return source.requires_grad

    @cython.final
    cdef inline bint is_lazy(self, source, int code) except -1:
        """Whether a conjugation or negation is pending, which DLPack would drop silently."""
        if self.keys_offset:
            return word_at(source, self.keys_offset) & self.lazy_keys != 0
        return self.is_neg(source) or (is_complex(code) and self.is_conj(source))

    cdef int read(self, source, View* view) except -1:
        cdef DLTensor tensor
        if self.api == NULL or not exchange(self, source, &tensor, view) or self.is_lazy(source, view.code):
            Reader.read(self, source, view)
        if view.role >= UPDATES and self.requires_grad(source) and self.is_grad_enabled():
            raise ValueError(
                f"{<object>view.label} requires grad, and autograd cannot see a kernel write to it; "
                "call under torch.no_grad(), or wrap the kernel in a custom op"
            )
        return 0

    cdef intptr_t stream(self, int device) except? -1:
        cdef void* stream = NULL
        if self.api == NULL:
            return Reader.stream(self, device)
        self.api.current_work_stream(DL_CUDA, device, &stream)
        return <intptr_t>stream

    cdef int before_writing(self, source) except -1:
        if self.bump_version != NULL:
            try:
                self.bump_version(handle_of(source))
                return 0
            except RuntimeError:  # an inference tensor has no version, which the call below allows for
                pass
        self.increment_version((source,))
        return 0


cdef inline bint exchange(TorchReader reader, source, DLTensor* tensor, View* view) except -1:
    """False if the tensor is not an ordinary one."""
    if not reader.fill(source, tensor):
        return False
    view.code, view.device = code_of(tensor), device_of(tensor.device_type, tensor.device_id)
    if tensor.data == NULL or (tensor.ndim and tensor.strides == NULL):
        return False
    if view.code == UNSUPPORTED or view.device < HOST:
        return False
    # A view of a tensor with no memory has its offset for an address. Real ones are seldom that low.
    cdef size_t address = <size_t>tensor.data
    if address >> OFFSET_BITS == 0 and address == source.storage_offset() << size_shift(view.code):
        return False
    view.pointer, view.writable = tensor.data + tensor.byte_offset, True
    measure(view, tensor.ndim, tensor.shape, tensor.strides, 0, size_shift(view.code))
    return True


cdef enum:
    TENSOR_STRUCT_BYTES = 176  # no release's TensorImpl is smaller
    OFFSET_BITS = 44  # no tensor takes 16 TiB


cdef inline char** handle_of(tensor) noexcept:
    """The at::Tensor, which follows the object's header and is a pointer to the TensorImpl."""
    return <char**>(<char*><void*>tensor + sizeof(PyObject))


cdef inline char* implementation_of(tensor) noexcept:
    return handle_of(tensor)[0]


cdef inline uint64_t word_at(tensor, size_t offset) noexcept:
    return (<uint64_t*>(implementation_of(tensor) + offset))[0]
