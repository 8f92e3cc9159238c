"""Outputs that are ordinary torch tensors: no views, and with storage that can be resized."""

cimport cython
from cpython.exc cimport PyErr_Clear
from cpython.object cimport PyObject
from cpython.ref cimport Py_DECREF
from libc.stdint cimport int32_t, int64_t, uint64_t

from ..values.dtypes cimport TYPE_COUNT, type_name
from ..values.limits cimport MAX_RANK
from .allocators cimport Allocator
from .torch_abi cimport TorchAbi, is_watched
from .view cimport HOST, View, words_of


@cython.final
cdef class TorchAllocator(Allocator):
    """`abi` may be None. `dtype_named(name)` gives torch's dtype for one of ours."""

    cdef TorchAbi abi
    cdef object empty_strided, dtype_named
    cdef list dtypes
    cdef dict devices

    def __init__(self, TorchAbi abi, empty_strided, dtype_named):
        self.abi = abi if abi is not None and abi.allocates else None
        self.empty_strided, self.dtype_named = empty_strided, dtype_named
        self.dtypes, self.devices = [None] * TYPE_COUNT, {}

    cdef empty(self, const View* like, const int64_t* shape, int rank, int code, const int64_t* order):
        cdef int64_t strides[MAX_RANK]
        cdef uint64_t step = 1  # if it wraps, torch refuses the shape
        cdef int d, axis
        if code >= TYPE_COUNT:
            raise TypeError(f"{<object>like.label} is torch's, which cannot allocate records; pass the output")
        for d in range(rank - 1, -1, -1):
            axis = d if order == NULL else order[d]
            strides[axis] = step
            step *= max(shape[axis], 1)
        if self.abi is not None and not is_watched(self.abi):
            tensor = empty_by_abi(self.abi, rank, shape, strides, code, like.device)
            if tensor is not None:
                return tensor
        # A dispatch mode sees this call, and a failure comes with torch's own error, such as OutOfMemoryError.
        if self.dtypes[code] is None:
            self.dtypes[code] = self.dtype_named(type_name(code))
        device = self.devices.get(like.device)
        if device is None:
            device = self.devices[like.device] = (<object>like.source).device
        return self.empty_strided(
            words_of(shape, rank), words_of(strides, rank), dtype=self.dtypes[code], device=device
        )

    cdef int clear(self, const View* view, bint hidden) except -1:
        tensor = <object>view.source
        if tensor.requires_grad:  # a kernel wrote it, and clearing must not add to its history
            tensor = tensor.detach()
        tensor.zero_()  # what torch allocates during its capture stays with the graph
        return 0


cdef empty_by_abi(TorchAbi abi, int rank, const int64_t* shape, const int64_t* strides, int code, int device):
    """None if it fails."""
    cdef int32_t status, device_type = abi.call.device_type_cpu() if device == HOST else abi.call.device_type_cuda()
    cdef void* handle = NULL
    cdef PyObject* made = NULL
    with nogil:  # the allocator may wait for the device
        status = abi.call.empty_strided(rank, shape, strides, abi.torch_types[code], device_type, device, &handle)
    if status:
        return None
    try:
        if abi.to_python != NULL:
            abi.to_python(handle, NULL, &made)
        else:
            made = abi.old_wrap(handle)
    finally:
        abi.call.delete_tensor_object(handle)
    if made == NULL:
        PyErr_Clear()
        return None
    tensor = <object>made
    Py_DECREF(tensor)
    return tensor
