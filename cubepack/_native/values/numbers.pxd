from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_CheckExact
from libc.float cimport FLT_MAX
from libc.math cimport fabs
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from .dtypes cimport F32, F64


cdef enum NumberKind:
    BOOLEAN
    SIGNED
    UNSIGNED  # from 2^63 up; `integer` holds the bits
    HUGE  # beyond 64 bits; `real` holds the nearest double
    REAL
    COMPLEX

cdef struct Number:
    NumberKind kind
    int own_type  # the type it has by itself
    int64_t integer
    double real, imag

cdef int read_any_number(value, Number* number, label) except -1
cdef int encode_any_number(const Number* number, int code, uint64_t* bits, label) except -1
cdef int64_t integer_of(const Number* number, label) except? -1
cdef uint64_t divisor_of(const Number* number, int code, label) except 0


cdef inline int read_number(value, Number* number, label) except -1:
    if not PyFloat_CheckExact(value):
        return read_any_number(value, number, label)
    number.kind = REAL
    number.own_type = F64
    number.real = PyFloat_AS_DOUBLE(value)
    number.imag = 0
    return 0


cdef inline uint32_t bits_of(float value) noexcept nogil:
    cdef uint32_t bits = 0
    memcpy(&bits, &value, sizeof(bits))
    return bits


cdef inline bint encode_plain_float(const Number* number, int code, uint64_t* bits) noexcept:
    """Takes only a float that fits f32 or f64."""
    if code == F32 and number.kind == REAL and fabs(number.real) <= FLT_MAX:
        bits[0] = bits_of(<float>number.real)
        return True
    if code == F64 and number.kind == REAL:
        memcpy(bits, &number.real, 8)
        return True
    return False


cdef inline int encode_number(const Number* number, int code, uint64_t* bits, label) except -1:
    """Writes the number's bits at a type: one word, or two for a complex type."""
    return 0 if encode_plain_float(number, code, bits) else encode_any_number(number, code, bits, label)
