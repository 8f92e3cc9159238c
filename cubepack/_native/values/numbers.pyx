"""Python and NumPy numbers, read once and encoded at any element type with its range checked."""

cimport numpy as cnp
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.number cimport PyIndex_Check, PyNumber_Index
from libc.math cimport INFINITY, fabs, frexp, isinf, isnan, ldexp, nearbyint, signbit
from libc.string cimport memcpy

from .arithmetic cimport magnitude_of
from .dtypes cimport (
    BOOL,
    C64,
    C128,
    E4M3,
    E8M0,
    F32,
    I8,
    I32,
    I64,
    U8,
    U64,
    UNSUPPORTED,
    code_of_class,
    is_complex,
    size_shift,
    type_name,
)

import numpy as np

cnp.import_array()

cdef extern from "numpy/arrayscalars.h":
    ctypedef struct PyFloatScalarObject:
        float obval
    ctypedef struct PyIntScalarObject:
        int obval

cdef extern from "<cmath>":
    bint isfinite "std::isfinite"(double value)


cdef int read_any_number(value, Number* number, label) except -1:
    cdef int code
    if type(value) is int:
        code = I64
    elif isinstance(value, cnp.generic):
        code = code_of_class(type(value))
        if code == UNSUPPORTED:
            code = builtin_code(value, label)
    else:
        code = builtin_code(value, label)
    number.own_type = code
    number.imag = 0
    if code == F32:
        number.kind = REAL
        number.real = (<PyFloatScalarObject*><void*>value).obval
    elif code == I32:
        number.kind = SIGNED
        number.integer = (<PyIntScalarObject*><void*>value).obval
    elif code == BOOL:
        number.kind = BOOLEAN
        number.integer = bool(value)
    elif is_complex(code):
        number.kind = COMPLEX
        number.real, number.imag = value.real, value.imag
    elif code < I8 or code == E8M0:
        number.kind = REAL
        number.real = value
    else:
        read_integer(PyNumber_Index(value), number)
    return 0


cdef int builtin_code(value, label) except -1:
    if isinstance(value, bool):
        return BOOL
    if isinstance(value, (float, np.floating)):
        return F64
    if isinstance(value, (complex, np.complexfloating)):
        return C128
    # Arrays have __index__ too, and on a device it would wait for the stream.
    if isinstance(value, int) or (PyIndex_Check(value) and not hasattr(value, "shape")):
        return I64
    advice = ""
    if getattr(value, "shape", None) in ((), (1,)):
        advice = "; pass its .item(), which waits for its device, or declare it In[...] and read it in the kernel"
    raise TypeError(f"{label} must be a number, not {type(value).__name__}{advice}")


cdef int read_integer(value, Number* number) except -1:
    cdef int overflow = 0
    number.kind = SIGNED
    number.integer = PyLong_AsLongLongAndOverflow(value, &overflow)
    if overflow > 0 and value.bit_length() == 64:
        number.kind = UNSIGNED
        number.integer = <int64_t><uint64_t>value
    elif overflow:
        number.kind = HUGE
        try:
            number.real = value
        except OverflowError:
            number.real = overflow * INFINITY
    return 0


cdef str shown(const Number* number):
    if number.kind == COMPLEX:
        return repr(complex(number.real, number.imag))
    if number.kind == HUGE:
        return f"an integer of more than 64 bits ({number.real:.3g})"
    if number.kind == REAL:
        return repr(number.real)
    return str(<uint64_t>number.integer) if number.kind == UNSIGNED else str(number.integer)


cdef int out_of_range(const Number* number, int code, label) except -1:
    raise OverflowError(f"{label} is {shown(number)}, which does not fit {type_name(code)}")


cdef int wrong_kind(const Number* number, int code, label) except -1:
    kind = "complex number" if number.kind == COMPLEX else "float"
    raise TypeError(f"{label} is the {kind} {shown(number)}, but must be {type_name(code)}")


cdef int encode_any_number(const Number* number, int code, uint64_t* bits, label) except -1:
    cdef bint fits
    cdef int part
    if I8 <= code <= BOOL:
        return encode_integer(number, code, bits, label)
    if is_complex(code):
        part = F32 if code == C64 else F64
        fits = encode_real(real_part(number, part), part, bits) and encode_real(number.imag, part, bits + 1)
    elif number.kind == COMPLEX:
        return wrong_kind(number, code, label)
    else:
        fits = encode_real(real_part(number, code), code, bits)
    if not fits or (number.kind == HUGE and isinf(number.real)):
        return out_of_range(number, code, label)
    return 0


cdef inline double real_part(const Number* number, int code) noexcept:
    if number.kind >= HUGE:
        return number.real
    cdef bint negative = number.kind == SIGNED and number.integer < 0
    cdef uint64_t size = magnitude_of(number.integer) if negative else <uint64_t>number.integer
    if code != F64 and size >> 53 and size & 0x7FF:
        size = (size & ~(<uint64_t>0x7FF)) | 0x800  # a sticky bit, so that the value is rounded only once
    return -<double>size if negative else <double>size


cdef int encode_integer(const Number* number, int code, uint64_t* bits, label) except -1:
    if number.kind >= REAL:
        return wrong_kind(number, code, label)
    cdef int width = 1 if code == BOOL else 8 << size_shift(code)
    cdef int64_t value = number.integer
    cdef bint fits
    if number.kind >= UNSIGNED:
        fits = number.kind == UNSIGNED and code == U64
    elif code >= U8:
        fits = value >= 0 and (width == 64 or value >> width == 0)
    else:
        fits = value >> (width - 1) in (0, -1)
    if not fits:
        return out_of_range(number, code, label)
    bits[0] = <uint64_t>value
    return 0


cdef inline bint encode_real(double value, int code, uint64_t* bits) noexcept:
    """False if a finite value would not stay finite."""
    if code == F32:
        bits[0] = bits_of(<float>value)
        return isfinite(<float>value) or not isfinite(value)
    if code == F64:
        memcpy(bits, &value, 8)
        return True
    return encode_scale(value, bits) if code == E8M0 else encode_narrow(value, code, bits)


cdef bint encode_scale(double value, uint64_t* bits) noexcept:
    """Rounds up to a power of two, as e8m0.h does. It has no sign and no infinity."""
    cdef int exponent = 0
    if isnan(value):
        bits[0] = 0xFF
        return True
    if value < 0 or value > ldexp(1, 127):
        return False
    if frexp(value, &exponent) == 0.5:
        exponent -= 1
    bits[0] = max(exponent + 127, 0) if value else 0
    return True


cdef struct NarrowFormat:
    int mantissa_bits, bias
    uint64_t largest, nan

cdef NarrowFormat[4] NARROW_FORMATS = [
    NarrowFormat(3, 7, 0x7E, 0x7F),
    NarrowFormat(2, 15, 0x7B, 0x7E),
    NarrowFormat(10, 15, 0x7BFF, 0x7E00),
    NarrowFormat(7, 127, 0x7F7F, 0x7FC0),
]


cdef bint encode_narrow(double value, int code, uint64_t* bits) noexcept:
    cdef const NarrowFormat* spec = &NARROW_FORMATS[code]
    cdef uint64_t sign = <uint64_t>(signbit(value) != 0) << ((8 << size_shift(code)) - 1)
    cdef uint64_t size = 0
    cdef int exponent = 0
    if isnan(value):
        bits[0] = sign | spec.nan
        return True
    if isinf(value):
        bits[0] = sign | (spec.largest + 1)
        return code != E4M3  # it has no infinity
    if value != 0:
        frexp(value, &exponent)
        exponent = max(exponent - 1, 1 - spec.bias)
        # The leading one, and any carry from rounding, add into the exponent field.
        size = <uint64_t>(exponent + spec.bias - 1) << spec.mantissa_bits
        size += <uint64_t>nearbyint(ldexp(fabs(value), spec.mantissa_bits - exponent))
    bits[0] = sign | size
    return size <= spec.largest


cdef int64_t integer_of(const Number* number, label) except? -1:
    cdef uint64_t bits = 0
    encode_integer(number, I64, &bits, label)
    return <int64_t>bits


cdef uint64_t divisor_of(const Number* number, int code, label) except 0:
    cdef uint64_t bits = 0
    encode_integer(number, code, &bits, label)
    if bits == 0:
        raise ValueError(f"{label} is 0, but a divisor must be 1 or more")
    return bits
