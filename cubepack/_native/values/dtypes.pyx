"""The element types: their codes, short names and NumPy dtypes."""

cimport numpy as cnp
from cpython.object cimport PyObject

import numpy as np

from ...lazy_imports import imported

cnp.import_array()

TYPE_NAMES = tuple("e4m3 e5m2 f16 bf16 f32 f64 i8 i16 i32 i64 u8 u16 u32 u64 bool_ e8m0 c64 c128".split())

# ml_dtypes takes several times longer to import than NumPy, so it waits until one of these is named.
cdef dict ML_NAMES = {E4M3: "float8_e4m3fn", E5M2: "float8_e5m2", BF16: "bfloat16", E8M0: "float8_e8m0fnu"}
cdef list dtypes = [
    spelling and np.dtype(spelling)
    for spelling in (None, None, "f2", None, *"f4 f8 i1 i2 i4 i8 u1 u2 u4 u8 ?".split(), None, "c8", "c16")
]

cdef PyObject* classes[TYPE_COUNT]

cdef list records = []  # (name, dtype, alignment), by code from TYPE_COUNT
cdef dict record_codes = {}, named_records = {}
cdef list foreign_types = []  # (torch's or JAX's object for a type, its code); a library has few, and keeps them
cdef object describe_record = None


def set_record_describer(describer):
    """`describer(dtype)` returns a structured dtype's name in C++ and its alignment, or says why it has none."""
    global describe_record
    describe_record = describer


cdef int index_numpy_types() except -1:
    for number in range(NUMPY_TYPES):
        by_number[number] = NumpyType(UNSUPPORTED, UNSUPPORTED)
    for code, known in enumerate(dtypes):
        if known is not None:
            classes[code] = <PyObject*>known.type
            for letter in "?bBhHiIlLqQefdFD":  # "l" and "q" are one type under two numbers
                if np.dtype(letter) == known:
                    by_number[np.dtype(letter).num] = NumpyType(code, size_shift(code))
    return 0


index_numpy_types()


cdef int code_of_dtype(dtype) noexcept:
    cdef cnp.dtype descr = <cnp.dtype>dtype
    if descr.byteorder == c'>':
        return UNSUPPORTED
    if 0 <= descr.type_num < NUMPY_TYPES:
        return by_number[descr.type_num].code
    return code_of_class(<object>descr.typeobj)


cdef int code_of_class(cls) noexcept:
    cdef int code
    for code in range(TYPE_COUNT):
        if classes[code] == <PyObject*>cls:
            return code
    if cls is np.longlong:
        return I64
    if cls is np.ulonglong:
        return U64
    if getattr(cls, "__module__", None) == "ml_dtypes":
        for code in ML_NAMES:
            if dtype_of(code).type is cls:
                return code
    return UNSUPPORTED


cdef int code_of_record(dtype) except -1:
    code = record_codes.get(dtype)
    if code is None:
        dtype = unshared(dtype)
        name, alignment = describe_record(dtype)
        if name not in named_records:
            if (TYPE_COUNT + len(records)) >> CODE_BITS:
                raise OverflowError(f"{len(records)} record dtypes are in use already, which is the limit")
            named_records[name] = TYPE_COUNT + len(records)
            records.append((name, dtype, alignment))
        code = record_codes[dtype] = named_records[name]
    return code


cdef unshared(dtype):
    """A copy, since a record's fields can be renamed in place."""
    return dtype.newbyteorder("|")


cdef int64_t item_size(int code) except -1:
    return records[code - TYPE_COUNT][1].itemsize if is_record(code) else 1 << size_shift(code)


cdef int64_t record_alignment(int code) except -1:
    return records[code - TYPE_COUNT][2]


def code_named(str name):
    return TYPE_NAMES.index(name) if name in TYPE_NAMES else named_records[name]


cpdef int type_code(ty) except -1:
    """The code of a NumPy scalar type or dtype."""
    return code_of_record(ty) if isinstance(ty, cnp.dtype) and ty.names is not None else scalar_code(ty)


cdef int scalar_code(ty) except -1:
    cdef int code = UNSUPPORTED
    if isinstance(ty, type):
        code = code_of_class(ty)
    elif isinstance(ty, cnp.dtype):
        code = code_of_dtype(ty)
    if code == UNSUPPORTED:
        raise TypeError(f"{ty!r} is not an element type; use one of {', '.join(TYPE_NAMES)}")
    return code


cpdef int code_of_argument(given, label) except -1:
    """Of a type that is passed as a value, which may also be torch's or JAX's."""
    cdef int code = UNSUPPORTED
    if isinstance(given, cnp.dtype):
        code = code_of_record(given) if given.names is not None else code_of_dtype(given)
    elif type(given) is type:
        code = code_of_class(given)
    else:
        for foreign, known in foreign_types:
            if foreign is given:
                return known
        if (code := code_of_foreign(given)) != UNSUPPORTED:
            foreign_types.append((given, code))
    if code == UNSUPPORTED:
        shown = repr(given) if isinstance(given, (type, str, cnp.dtype)) or is_torch_dtype(given) else None
        raise TypeError(
            f"{label} must be an element type, such as cubepack.f32, np.dtype('float32') or torch.float32, not "
            f"{shown or type(given).__name__}; the element types are {', '.join(TYPE_NAMES)}"
        )
    return code


cdef bint is_torch_dtype(given) except -1:
    return (type(given).__module__, type(given).__name__) == ("torch", "dtype")


cdef int code_of_foreign(given) except -2:
    """torch names its types as NumPy does, and each of JAX's is a class with a dtype."""
    if is_torch_dtype(given):
        names = [ML_NAMES.get(code) or known.name for code, known in enumerate(dtypes)]
        name = str(given).removeprefix("torch.")
        return names.index(name) if name in names else UNSUPPORTED
    if isinstance(given, type) and isinstance(dtype := getattr(given, "dtype", None), cnp.dtype):
        return code_of_dtype(dtype)
    return UNSUPPORTED


cpdef str type_name(int code):
    return records[code - TYPE_COUNT][0] if is_record(code) else TYPE_NAMES[code]


cpdef dtype_of(int code):
    if is_record(code):
        return unshared(records[code - TYPE_COUNT][1])
    if dtypes[code] is None:
        dtypes[code] = np.dtype(getattr(imported("ml_dtypes"), ML_NAMES[code]))
        classes[code] = <PyObject*>dtypes[code].type
    return dtypes[code]
