"""The element types under their short names."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ._native.values.dtypes import code_named, dtype_of, type_code, type_name

f16 = np.float16
f32 = np.float32
f64 = np.float64
i8 = np.int8
i16 = np.int16
i32 = np.int32
i64 = np.int64
u8 = np.uint8
u16 = np.uint16
u32 = np.uint32
u64 = np.uint64
bool_ = np.bool_
c64 = np.complex64
c128 = np.complex128

if TYPE_CHECKING:
    # ml_dtypes declares these as variables, which cannot appear in an annotation. At run time the
    # package imports them on first use.
    class bf16(np.generic): ...

    class e4m3(np.generic): ...

    class e5m2(np.generic): ...

    class e8m0(np.generic): ...


NARROW = ("e4m3", "e5m2", "f16", "bf16", "e8m0")
INTEGERS = ("i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "bool_")

# Comparing or copying a record's dtype takes time by its leaves, so each has one that is known by its address.
_kept: dict[str, np.dtype[np.generic]] = {}
_names_by_address: dict[int, str] = {}


def name_of(ty: object) -> str:
    """The short name of a NumPy scalar type or dtype. A record's is that of its struct."""
    return _names_by_address.get(id(ty)) or type_name(type_code(ty))


def dtype_named(name: str) -> np.dtype[np.generic]:
    if name not in _kept:
        _names_by_address[id(_kept.setdefault(name, dtype_of(code_named(name))))] = name
    return _kept[name]


def is_record(dtype: np.dtype[Any]) -> bool:
    return dtype.names is not None


def accumulator(name: str) -> str:
    """C++'s `Acc<T>`."""
    return "f32" if name in NARROW else name


def scalar_group(name: str) -> str:
    """Where Info keeps a scalar of this type."""
    return {"c64": "f32", "c128": "f64"}.get(name, name)
