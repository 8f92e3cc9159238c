"""A kernel's parameter types, as include/cubepack/raw.h makes the compiler write them into a binary."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..elements import dtype_named
from ..errors import CompileError

HEADER = '#include "cubepack/raw.h"'

_DESCRIPTION = rb"\x01cubepack parameters\t([0-9a-f]{16})\t\n([^\0]*)"
# The classes that stand for a number, with their sizes, lest a user's struct of the same name pass for one.
_NUMBER_CLASSES = {
    ("__half", 2): "f16",
    ("float16", 2): "f16",
    ("__nv_bfloat16", 2): "bf16",
    ("bfloat16", 2): "bf16",
    ("__nv_fp8_e4m3", 1): "e4m3",
    ("__nv_fp8_e5m2", 1): "e5m2",
    ("c10::Half", 2): "f16",
    ("c10::BFloat16", 2): "bf16",
    ("c10::Float8_e4m3fn", 1): "e4m3",
    ("c10::Float8_e5m2", 1): "e5m2",
    ("complex<float>", 8): "c64",
    ("complex<double>", 16): "c128",
}
BUILT_IN_NUMBERS = {
    **{"f32": "float", "f64": "double", "bool_": "bool"},
    **{"i8": "signed char", "i16": "short", "i32": "int", "i64": "long"},
    **{"u8": "unsigned char", "u16": "unsigned short", "u32": "unsigned int", "u64": "unsigned long"},
}
# The numbers that a mangled symbol can name, as the demangler spells them, with their sizes.
_NUMBERS_IN_SYMBOLS = {
    **{name: (element, dtype_named(element).itemsize) for element, name in BUILT_IN_NUMBERS.items()},
    **{"char": ("i8", 1), "long long": ("i64", 8), "unsigned long long": ("u64", 8)},
    **{name: (element, size) for (name, size), element in _NUMBER_CLASSES.items() if name.startswith(("__", "c10::"))},
}
# CUDA's vector types, by their names without the count.
_LANES = {
    **{"char": "i8", "short": "i16", "int": "i32", "long": "i64", "longlong": "i64"},
    **{"uchar": "u8", "ushort": "u16", "uint": "u32", "ulong": "u64", "ulonglong": "u64", "dim": "u32"},
    **{"float": "f32", "double": "f64", "__half": "f16", "__nv_bfloat16": "bf16"},
}


class Parameter(NamedTuple):
    """`element` is the short name of a number's type or an array's. A record has none, nor has a pointer
    that takes any array. `alignment` is the element's."""

    spelling: str
    is_pointer: bool
    is_written: bool
    element: str | None
    size: int
    alignment: int
    item_size: int = 0  # of an array's elements, or 0 if any will do
    lane: str | None = None  # the short name of the components, if the element is a vector
    strided: tuple[int, bool, bool] | None = None  # a CArray's rank, and whether it is contiguous and 32-bit
    untyped: bool = False  # only the size is known, and by `element` perhaps that it is no float
    accessed: "tuple[Parameter, int, int] | None" = None  # a torch accessor's pointer, rank, and bytes of an index


def describing(expressions: Iterable[str]) -> str:
    """C++ to follow the kernels, a line for each."""
    return "".join(f"CUBEPACK_DESCRIBE({number}, {each})\n" for number, each in enumerate(expressions))


def descriptions_in(binary: bytes) -> dict[int, str]:
    """By each kernel's place among the described."""
    return {int(number, 16): text.decode(errors="replace") for number, text in re.findall(_DESCRIPTION, binary)}


def parameters_in(binary: bytes, number: int, name: str) -> tuple[Parameter, ...]:
    if (description := descriptions_in(binary).get(number)) is None:
        raise CompileError(f"{name}(): the compiler did not report the kernel's parameter types")
    return parameters_of(description, name)


def parameters_of(description: str, name: str) -> tuple[Parameter, ...]:
    return tuple(_parameter(line, f"{name}(): args[{k}]") for k, line in enumerate(description.splitlines()))


def _parameter(line: str, label: str) -> Parameter:
    passed, whole, *fields, _ = line.split("\t")
    spelling = _spelling(whole)
    if passed == "reference":
        raise TypeError(f"{label} ({spelling}) is a reference, which is not supported; make it a pointer")
    element, lane, size, alignment = _element(*fields[:4])
    if passed != "value":
        return _pointer(spelling, passed != "const", element, size, alignment, lane)
    if "PackedTensorAccessor" in spelling and len(fields) == 10:
        element, lane, item_size, alignment = _element(*fields[4:8])
        index_bytes = int(fields[9], 16)
        pointer = Parameter(spelling, True, not int(fields[8], 16), element, 8, alignment, item_size, lane)
        return Parameter(
            spelling, False, False, None, size, 8, accessed=(pointer, (size - 8) // 2 // index_bytes, index_bytes)
        )
    if spelling.startswith("CArray<") and fields[4:]:
        constant, rank, dense, narrow = (int(field, 16) for field in fields[8:])
        if size == 16 + 16 * rank:
            element, lane, item_size, alignment = _element(*fields[4:8])
            strided = rank, bool(dense), bool(narrow)
            return Parameter(spelling, False, not constant, element, size, alignment, item_size, lane, strided)
    # A CUtensorMap needs no more than 64, though CUDA 13 declares it with 128.
    return Parameter(spelling, False, False, element, size, min(alignment, 64), 0, lane)


def _pointer(
    spelling: str, is_written: bool, element: str | None, size: int, alignment: int, lane: str | None = None
) -> Parameter:
    if element in ("i8", "u8"):
        element, size = None, 0
    return Parameter(spelling, True, is_written, element, 8, alignment, size, lane)


def _element(category: str, size_text: str, alignment: str, function: str) -> tuple[str | None, str | None, int, int]:
    """Its short name, that of its components, its size and its alignment."""
    size, lane = int(size_text, 16), None
    element: str | None = "bool_" if category == "bool" else f"{category}{8 * size}"
    if category == "other":
        spelling = _spelling(function)
        element = _NUMBER_CLASSES.get((spelling, size))
        stem = spelling.removesuffix("_16a").removesuffix("_32a")
        lane = _LANES.get(stem[:-1]) if stem.endswith(("1", "2", "3", "4")) else None
    return element, lane, size, int(alignment, 16)


def _spelling(function: str) -> str:
    """The type in a `__PRETTY_FUNCTION__` such as `spelled() [with Ty = const float *]`."""
    spelling = function.partition(" = ")[2].removesuffix("]").replace("__nv_bool", "bool")
    spelling = re.sub(r"\b(thrust|cuda::std|c10)::(\w+::)*(?=complex<)", "", spelling)
    return re.sub(r" (?=[*&])| ?__restrict(__)?", "", spelling)


def check_alike(name: str, known: tuple[Parameter, ...], found: tuple[Parameter, ...]) -> None:
    """Arguments are read before their device is known, so one list of types must serve every device."""
    if [each[1:-1] for each in known] != [each[1:-1] for each in found]:
        first, second = (
            ", ".join(f"{each.spelling} of {each.size} bytes" for each in listed) for listed in (known, found)
        )
        raise CompileError(f"{name}() takes ({first}) on one device, but ({second}) on another")


def parameters_in_file(
    sizes: Sequence[int], declared: Sequence[str], spellings: Sequence[str]
) -> tuple[Parameter, ...]:
    """PTX may have `declared` types such as "f32", and a mangled symbol gives the `spellings` of C++."""
    known = (each if len(each) == len(sizes) else [""] * len(sizes) for each in (declared, spellings))
    return tuple(map(_parameter_in_file, sizes, *known))


def _parameter_in_file(size: int, declared: str, spelling: str) -> Parameter:
    element, width = _NUMBERS_IN_SYMBOLS.get(re.sub(r"( const| volatile)*\*$", "", spelling), (None, 0))
    if element and spelling.endswith("*"):
        return _pointer(spelling, " const" not in spelling, element, width, width)
    if width == size:
        return Parameter(spelling, False, False, element, size, size)
    if declared in ("f32", "f64"):
        return Parameter(f".{declared}", False, False, declared, size, size)
    element = "i64" if declared.startswith(("u", "s")) else None  # an integer or a pointer; which, it does not say
    return Parameter(f".{declared}" if declared else f"{size} bytes", False, True, element, size, 1, untyped=True)
