"""DLPack: capsules from any producer, and torch's tensors through its C exchange API."""

from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid
from libc.stdint cimport int32_t, int64_t, intptr_t, uint8_t, uint16_t, uint32_t, uint64_t

from ..values.dtypes cimport (
    BF16,
    BOOL,
    C64,
    C128,
    E4M3,
    E5M2,
    F16,
    F32,
    F64,
    I8,
    U8,
    UNSUPPORTED,
    dtype_of,
    is_complex,
    size_shift,
)
from ..values.limits cimport MAX_RANK
from .readers cimport Loan, Reader, refuse_rank
from .view cimport HOST, NO_DEVICE, UPDATES, View, measure, words_of


cdef struct DLTensor:
    char* data
    int32_t device_type, device_id, ndim
    uint8_t code, bits
    uint16_t lanes
    int64_t* shape
    int64_t* strides
    uint64_t byte_offset

cdef struct DLManagedTensorVersioned:
    uint32_t major, minor
    void* manager[2]
    uint64_t flags
    DLTensor tensor

cdef struct DLPackExchangeAPI:
    uint32_t major, minor
    void* unused[4]
    int (*describe)(void* source, DLTensor* out) except -1
    int (*current_work_stream)(int32_t device_type, int32_t device_id, void** out) except -1

cdef enum:
    DL_CPU = 1
    DL_CUDA = 2
    DL_CUDA_HOST = 3
    DL_CUDA_MANAGED = 13
    DL_READ_ONLY = 1
    DL_IS_COPIED = 2

cdef enum:
    DL_INT = 0
    DL_UINT = 1
    DL_FLOAT = 2
    DL_BFLOAT = 4
    DL_COMPLEX = 5
    DL_BOOL = 6
    DL_E4M3FN = 10
    DL_E5M2 = 12


cdef int code_of(const DLTensor* tensor) noexcept:
    cdef int bits = tensor.bits, code = UNSUPPORTED
    if tensor.code == DL_FLOAT:
        code = F32 if bits == 32 else F64 if bits == 64 else F16
    elif tensor.code == DL_INT or tensor.code == DL_UINT:
        code = (I8 if tensor.code == DL_INT else U8) + (bits > 8) + (bits > 16) + (bits > 32)
    elif tensor.code == DL_BFLOAT:
        code = BF16
    elif tensor.code == DL_COMPLEX:
        code = C64 if bits == 64 else C128
    elif tensor.code == DL_BOOL:
        code = BOOL
    elif tensor.code == DL_E4M3FN or tensor.code == DL_E5M2:
        code = E4M3 if tensor.code == DL_E4M3FN else E5M2
    if code == UNSUPPORTED or bits != 8 << size_shift(code) or tensor.lanes != 1:
        return UNSUPPORTED
    return code


cdef int device_of(int device_type, int device_id) noexcept:
    if device_type == DL_CPU or device_type == DL_CUDA_HOST:
        return HOST
    return device_id if device_type == DL_CUDA or device_type == DL_CUDA_MANAGED else NO_DEVICE


def dlpack_device(int device_type, int device_id, label):
    """The CUDA device's number, or -1 for the host."""
    cdef int device = device_of(device_type, device_id)
    if device < HOST:
        raise TypeError(f"{label} is on DLPack device ({device_type}, {device_id}), neither the CPU nor CUDA")
    return device


def borrow_capsule(capsule, label, bint immutable, int device, stream):
    """The capsule stays unconsumed, so dropping the loan runs the producer's own deleter."""
    cdef const DLManagedTensorVersioned* managed
    cdef const DLTensor* tensor
    if PyCapsule_IsValid(capsule, "dltensor_versioned"):
        managed = <const DLManagedTensorVersioned*>PyCapsule_GetPointer(capsule, "dltensor_versioned")
        if managed.major != 1:
            raise TypeError(f"{label} uses DLPack {managed.major}.{managed.minor}, but only 1.x is known")
        tensor = &managed.tensor
        immutable |= managed.flags & (DL_READ_ONLY | DL_IS_COPIED) != 0  # writes to a copy would be lost
    elif PyCapsule_IsValid(capsule, "dltensor"):
        tensor = <const DLTensor*>PyCapsule_GetPointer(capsule, "dltensor")
    else:
        raise TypeError(f"{label} gave {capsule!r} from __dlpack__, not an unused DLPack capsule")
    cdef int code = code_of(tensor)
    if code == UNSUPPORTED:
        raise TypeError(
            f"{label} has DLPack type (code {tensor.code}, {tensor.bits} bits, {tensor.lanes} lanes), "
            "which is not an element type"
        )
    if not 0 <= tensor.ndim <= MAX_RANK:
        raise ValueError(f"{label} has rank {tensor.ndim}, but the limit is {MAX_RANK}")
    if dlpack_device(tensor.device_type, tensor.device_id, label) != device:
        raise ValueError(f"{label} gave a capsule for another device than its __dlpack_device__ names")
    strides = None
    if tensor.strides != NULL:
        strides = [stride << size_shift(code) for stride in words_of(tensor.strides, tensor.ndim)]
    return Loan(
        <size_t>tensor.data + tensor.byte_offset if tensor.data != NULL else 0,
        words_of(tensor.shape, tensor.ndim),
        strides,
        dtype_of(code),
        device,
        not immutable,
        stream,
        keepalive=capsule,
    )


ctypedef void (*BumpVersion)(const void* tensor) except +


cdef class TorchReader(Reader):
    """Reads ordinary tensors natively. All others go to `describe`, which reads or refuses them by name.

    `exchange_api` is torch's capsule, or None if it has none.
    """

    cdef const DLPackExchangeAPI* api
    cdef object is_neg, is_conj, is_grad_enabled, increment_version
    cdef size_t keys_offset, autograd_offset  # in a TensorImpl; 0 if unknown
    cdef uint64_t lazy_keys
    cdef BumpVersion bump_version

    def __init__(self, allocate, exchange_api, is_neg, is_conj, is_grad_enabled, increment_version):
        Reader.__init__(self, allocate, False)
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

    def find_autograd_state(self, plain, tracked, size_t bump_version):
        """After `find_dispatch_keys` has passed: takes shortcuts for outputs, each if it is seen to work.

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

    cdef bint requires_grad(self, source) except -1:
        if self.autograd_offset and not word_at(source, self.autograd_offset):
            return False
        return source.requires_grad

    cdef bint is_lazy(self, source, int code) except -1:
        """Whether a conjugation or negation is pending, which DLPack would drop silently."""
        if self.keys_offset:
            return word_at(source, self.keys_offset) & self.lazy_keys != 0
        return self.is_neg(source) or (is_complex(code) and self.is_conj(source))

    cdef int read(self, source, View* view) except -1:
        cdef DLTensor tensor
        if self.api == NULL or not self.exchange(source, &tensor):
            Reader.read(self, source, view)
        else:
            view.code, view.rank, view.writable = code_of(&tensor), tensor.ndim, True
            view.device = device_of(tensor.device_type, tensor.device_id)
            view.pointer = tensor.data + tensor.byte_offset
            if view.rank > MAX_RANK:
                refuse_rank(view)
            measure(view, tensor.shape, tensor.strides, 0)
            if self.is_lazy(source, view.code):
                Reader.read(self, source, view)
        if view.role >= UPDATES and self.requires_grad(source) and self.is_grad_enabled():
            raise ValueError(
                f"{<object>view.label} requires grad, and autograd cannot see a kernel write to it; "
                "call under torch.no_grad(), or wrap the kernel in a custom op"
            )
        return 0

    cdef bint exchange(self, source, DLTensor* tensor) except -1:
        try:
            self.api.describe(<PyObject*>source, tensor)
        except Exception:
            return False
        cdef int code = code_of(tensor)
        cdef int device = device_of(tensor.device_type, tensor.device_id)
        if tensor.data == NULL or code == UNSUPPORTED or device < HOST:
            return False
        # A view of a tensor with no memory has its offset for an address. Real ones are seldom that low.
        if <size_t>tensor.data >> OFFSET_BITS == 0:
            return <size_t>tensor.data != source.storage_offset() << size_shift(code)
        return True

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
