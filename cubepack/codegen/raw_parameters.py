"""A kernel's parameter types, as include/cubepack/raw.h makes the compiler write them into a binary."""

import re
from collections.abc import Iterable
from typing import NamedTuple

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
    ("complex<float>", 8): "c64",
    ("complex<double>", 16): "c128",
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


def describing(expressions: Iterable[str]) -> str:
    """C++ to follow the kernels."""
    return "".join(f"CUBEPACK_DESCRIBE({number}, {each})\n" for number, each in enumerate(expressions))


def parameters_in(binary: bytes, number: int, name: str) -> tuple[Parameter, ...]:
    """Those of the kernel at place `number` among the described."""
    for found, text in re.findall(_DESCRIPTION, binary):
        if int(found, 16) == number:
            lines = text.decode(errors="replace").splitlines()
            return tuple(_parameter(line, f"{name}(): args[{k}]") for k, line in enumerate(lines))
    raise CompileError(f"{name}(): the compiler did not report the kernel's parameter types")


def _parameter(line: str, label: str) -> Parameter:
    passed, whole, category, size_text, alignment, item, _ = line.split("\t")
    spelling, size = _spelling(whole), int(size_text, 16)
    if passed == "reference":
        raise TypeError(f"{label} ({spelling}) is a reference, which is not supported; make it a pointer")
    element: str | None = "bool_" if category == "bool" else f"{category}{8 * size}"
    if category == "other":
        element = _NUMBER_CLASSES.get((_spelling(item), size))
    if passed == "value":
        return Parameter(spelling, False, False, element, size, int(alignment, 16))
    if element in ("i8", "u8"):
        element = None
    return Parameter(spelling, True, passed != "const", element, 8, int(alignment, 16))


def _spelling(function: str) -> str:
    """The type in a `__PRETTY_FUNCTION__` such as `spelled() [with Ty = const float *]`."""
    spelling = function.partition(" = ")[2].removesuffix("]").replace("__nv_bool", "bool")
    spelling = re.sub(r"\b(thrust|cuda::std)::(\w+::)*(?=complex<)", "", spelling)
    return re.sub(r" (?=[*&])| ?__restrict(__)?", "", spelling)


def check_alike(name: str, known: tuple[Parameter, ...], found: tuple[Parameter, ...]) -> None:
    """Arguments are read before their device is known, so one list of types must serve every device."""
    if [each[1:] for each in known] != [each[1:] for each in found]:
        first, second = (
            ", ".join(f"{each.spelling} of {each.size} bytes" for each in listed) for listed in (known, found)
        )
        raise CompileError(f"{name}() takes ({first}) on one device, but ({second}) on another")
