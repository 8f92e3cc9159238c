"""torch's tensors: by its stable C functions where those can be reached, else by DLPack's C exchange API."""

from cpython.dict cimport PyDict_GetItemWithError
from cpython.exc cimport PyErr_Clear
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid
from libc.stdint cimport int32_t, int64_t, intptr_t, uint32_t, uint64_t

from ..values.arithmetic cimport likely, unlikely
from ..values.dtypes cimport I8, U8, UNSUPPORTED, is_complex, size_shift
from .dlpack cimport DL_CUDA, DLTensor, code_of, device_of
from .readers cimport Reader
from .torch_abi cimport TorchAbi, handle_of, is_watched, raise_version, word_at
from .view cimport HOST, View, is_written, measure


cdef struct DLPackExchangeAPI:
    uint32_t major, minor
    void* unused[4]
    int (*describe)(void* source, DLTensor* out) noexcept  # sets an exception if it fails
    int (*current_work_stream)(int32_t device_type, int32_t device_id, void** out) except -1

cdef enum:
    OFFSET_BITS = 44  # no tensor takes 16 TiB

cdef object NO_LEVEL = -1  # forward mode's level while it is off


cdef class TorchReader(Reader):
    """Reads ordinary tensors natively. All others go to `describe`, which reads or refuses them by name.

    `abi` may be None. The subclass also has `check_output(tensor, label)` for one that requires grad,
    `check_untraced(label)`, and `tell_autograd(tensors, labels, written)`, which says whether it recorded anything.
    """

    cdef readonly TorchAbi abi
    cdef const DLPackExchangeAPI* api
    cdef object is_neg, is_conj, is_grad_enabled, increment_version, int8, uint8
    cdef dict forward_mode

    def __init__(self, torch, TorchAbi abi, allocator, increment_version):
        Reader.__init__(self, allocator, False)
        self.abi, self.hears_of_launches, self.increment_version = abi, True, increment_version
        self.is_neg, self.is_conj = torch.Tensor.is_neg, torch.Tensor.is_conj
        self.is_grad_enabled, self.forward_mode = torch.is_grad_enabled, vars(torch.autograd.forward_ad)
        self.int8, self.uint8 = torch.int8, torch.uint8
        exchange_api = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
        if PyCapsule_IsValid(exchange_api, "dlpack_exchange_api"):
            self.api = <const DLPackExchangeAPI*>PyCapsule_GetPointer(exchange_api, "dlpack_exchange_api")
            if self.api.major != 1 or self.api.describe == NULL:
                self.api = NULL

    @property
    def has_exchange_api(self):
        return self.api != NULL

    cdef int read(self, source, View* view) except -1:
        cdef PyObject* abi = <PyObject*>self.abi  # Cython lends a local without counting a reference
        if unlikely(abi == <PyObject*>None or not read_by_abi(<TorchAbi>abi, source, view)):
            if self.api == NULL or not read_by_exchange(self, source, view):
                Reader.read(self, source, view)
        if is_written(view) and requires_grad(self, view) and in_grad_mode(self):
            self.check_output(source, <object>view.label)
        return 0

    cdef intptr_t stream(self, int device) except? -1:
        cdef void* stream = NULL
        if self.api == NULL:
            return Reader.stream(self, device)
        self.api.current_work_stream(DL_CUDA, device, &stream)
        return <intptr_t>stream

    cdef bint before_launch(self, const View* first, const View* end) except -1:
        cdef PyObject* abi = <PyObject*>self.abi
        cdef const View* view = first
        cdef bint has_state = False
        if unlikely(abi == <PyObject*>None or is_watched(<TorchAbi>abi)):
            self.check_untraced(<object>first.label)
        while view != end:
            if likely(view.reader == <PyObject*>self):
                has_state |= has_autograd_state(self, view)
                if not is_written(view):
                    pass
                elif likely(abi != <PyObject*>None):
                    raise_version(<TorchAbi>abi, handle_of(<TorchAbi>abi, view.source))
                else:
                    self.increment_version((<object>view.source,))
            view += 1
        return has_state and is_differentiated(self, first, end) and tell_autograd(self, first, end)


cdef inline bint read_by_abi(TorchAbi abi, source, View* view) except -1:
    """False if the tensor is not an ordinary one."""
    cdef char** handle = handle_of(abi, <PyObject*>source)
    cdef uint64_t keys = word_at(handle, abi.at.keys)
    cdef int32_t dtype
    cdef int64_t rank
    cdef int64_t* shape
    cdef int64_t* strides
    view.device = HOST
    if unlikely(
        keys & ~abi.keys.ordinary
        or abi.call.get_data_ptr(handle, &view.pointer)
        or abi.call.get_dtype(handle, &dtype)
        or abi.call.get_dim(handle, &rank)
        or abi.call.get_sizes(handle, &shape)
        or abi.call.get_strides(handle, &strides)
        or (keys & abi.keys.cuda and abi.call.get_device_index(handle, <int32_t*>&view.device))
    ):
        return False
    view.code = abi.our_types[<unsigned char>dtype]
    return finish_reading(source, view, rank, shape, strides)


cdef bint read_by_exchange(TorchReader reader, source, View* view) except -1:
    """False if the tensor is not an ordinary one."""
    cdef DLTensor tensor
    if reader.api.describe(<PyObject*>source, &tensor):
        PyErr_Clear()
        return False
    view.code, view.device = code_of(&tensor), device_of(tensor.device_type, tensor.device_id)
    if tensor.data == NULL or (tensor.ndim and tensor.strides == NULL) or view.device < HOST:
        return False
    # DLPack drops a pending conjugation or negation, and calls integers of one to seven bits bytes.
    if reader.is_neg(source) or (is_complex(view.code) and reader.is_conj(source)):
        return False
    if view.code in (I8, U8) and source.dtype is not (reader.int8 if view.code == I8 else reader.uint8):
        return False
    view.pointer = tensor.data + tensor.byte_offset
    return finish_reading(source, view, tensor.ndim, tensor.shape, tensor.strides)


cdef inline bint finish_reading(source, View* view, int rank, const int64_t* shape, const int64_t* strides) except -1:
    cdef size_t address = <size_t>view.pointer
    if unlikely(view.code == UNSUPPORTED):
        return False
    # A view of a tensor with no memory has its offset for an address. Real ones are seldom that low.
    if unlikely(address >> OFFSET_BITS == 0):
        if address == 0 or address == source.storage_offset() << size_shift(view.code):
            return False
    view.writable = True
    measure(view, rank, shape, strides, 0, size_shift(view.code))
    return True


cdef inline bint has_autograd_state(TorchReader reader, const View* view) noexcept:
    """False only for a tensor that neither requires grad nor has a tangent. Any view has some."""
    cdef PyObject* abi = <PyObject*>reader.abi
    return abi == <PyObject*>None or word_at(handle_of(<TorchAbi>abi, view.source), (<TorchAbi>abi).at.autograd) != 0


cdef inline bint requires_grad(TorchReader reader, const View* view) except -1:
    cdef PyObject* abi = <PyObject*>reader.abi
    if not has_autograd_state(reader, view):
        return False
    if likely(abi != <PyObject*>None and (<TorchAbi>abi).requires_grad != NULL):
        return (<TorchAbi>abi).requires_grad(handle_of(<TorchAbi>abi, view.source)[0])
    return (<object>view.source).requires_grad


cdef inline bint in_grad_mode(TorchReader reader) except -1:
    return reader.abi.call.grad_mode_is_enabled() if likely(reader.abi is not None) else <bint>reader.is_grad_enabled()


cdef inline bint is_differentiated(TorchReader reader, const View* view, const View* end) except -1:
    """Whether forward mode is on, or else grad mode with a tensor that requires grad."""
    cdef PyObject* forward_mode = <PyObject*>reader.forward_mode
    if unlikely(PyDict_GetItemWithError(<object>forward_mode, "_current_level") != <PyObject*>NO_LEVEL):
        return True
    while view != end:
        if view.reader == <PyObject*>reader and requires_grad(reader, view):
            return in_grad_mode(reader)
        view += 1
    return False


cdef bint tell_autograd(TorchReader reader, const View* view, const View* end) except -1:
    tensors, labels, written = [], [], []
    while view != end:
        if view.reader == <PyObject*>reader:
            tensors.append(<object>view.source)
            labels.append(<object>view.label)
            if is_written(view):
                written.append(<object>view.source)
        view += 1
    return bool(written) and reader.tell_autograd(tensors, labels, written)
