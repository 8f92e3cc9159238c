from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t

from ..values.dtypes cimport BF16, BOOL, C64, C128, E4M3, E5M2, E8M0, F16, F32, F64, I8, U8, UNSUPPORTED, size_shift
from .view cimport HOST, NO_DEVICE


cdef struct DLTensor:
    char* data
    int32_t device_type, device_id, ndim
    uint8_t code, bits
    uint16_t lanes
    int64_t* shape
    int64_t* strides
    uint64_t byte_offset

cdef enum:
    DL_CPU = 1
    DL_CUDA = 2
    DL_CUDA_HOST = 3
    DL_CUDA_MANAGED = 13

cdef enum:
    DL_INT = 0
    DL_UINT = 1
    DL_FLOAT = 2
    DL_BFLOAT = 4
    DL_COMPLEX = 5
    DL_BOOL = 6
    DL_E4M3FN = 10
    DL_E5M2 = 12
    DL_E8M0FNU = 14


cdef inline int code_of(const DLTensor* tensor) noexcept:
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
    elif tensor.code == DL_E8M0FNU:
        code = E8M0
    if code == UNSUPPORTED or bits != 8 << size_shift(code) or tensor.lanes != 1:
        return UNSUPPORTED
    return code


cdef inline int device_of(int device_type, int device_id) noexcept:
    if device_type == DL_CPU or device_type == DL_CUDA_HOST:
        return HOST
    return device_id if device_type == DL_CUDA or device_type == DL_CUDA_MANAGED else NO_DEVICE
