"""DLPack capsules from any producer."""

from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid
from libc.stdint cimport uint32_t

from ..values.dtypes cimport dtype_of
from ..values.limits cimport MAX_RANK
from .readers cimport Loan
from .view cimport words_of


cdef struct DLManagedTensorVersioned:
    uint32_t major, minor
    void* manager[2]
    uint64_t flags
    DLTensor tensor

cdef enum:
    DL_READ_ONLY = 1
    DL_IS_COPIED = 2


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
