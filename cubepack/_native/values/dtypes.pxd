from libc.stdint cimport int64_t


# Element types as small codes. The first GROUP_COUNT are Info's scalar groups, in their order.
# Structured dtypes get those from TYPE_COUNT on, as they are met.
cdef enum:
    E4M3, E5M2, F16, BF16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, BOOL, E8M0, C64, C128
    TYPE_COUNT
    GROUP_COUNT = 16
    UNSUPPORTED = -1
    NUMPY_TYPES = 24
    CODE_BITS = 20

cdef struct NumpyType:
    signed char code, shift  # both UNSUPPORTED, or neither

cdef NumpyType by_number[NUMPY_TYPES]

cdef int code_of_dtype(dtype) noexcept
cdef int code_of_class(cls) noexcept
cdef int code_of_record(dtype) except -1
cdef int scalar_code(ty) except -1
cdef int64_t item_size(int code) except -1
cdef int64_t record_alignment(int code) except -1
cpdef int type_code(ty) except -1
cpdef int code_of_argument(given, label) except -1
cpdef str type_name(int code)
cpdef dtype_of(int code)


cdef inline int size_shift(int code) noexcept nogil:
    """log2 of the size in bytes: one octal digit a type, from the right. It means nothing for a record."""
    return (<unsigned long long>0o430032103210321100ULL >> (3 * code & 63)) & 7


cdef inline bint is_complex(int code) noexcept nogil:
    return code == C64 or code == C128


cdef inline bint is_record(int code) noexcept nogil:
    return code >= TYPE_COUNT
