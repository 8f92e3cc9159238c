"""From the name that a kernel or a variable has in a binary to the one it has in C++."""

import ctypes
import functools
import re
from collections.abc import Iterable, Mapping

from ..errors import NOT_FOUND, MissingKernelError


@functools.cache
def source_name(name: str) -> str:
    """Of a symbol, mangled or not, or of a name expression. A function's parameters are left off."""
    if not name.startswith("_Z"):
        return name.strip().removeprefix("&")
    text = _declaration(name)
    if not text.endswith(")"):
        return text
    depth = 0
    for bracket in reversed(list(re.finditer(r"[()]", text))):
        depth += 1 if bracket[0] == ")" else -1
        if depth == 0:
            return text[: bracket.start()]
    return text


def same_name(first: str, second: str) -> bool:
    return source_name(first).replace(" ", "") == source_name(second).replace(" ", "")


def symbol_among(kernels: Mapping[str, str], name: str) -> str | None:
    """The symbol of the kernel that the user means by `name`. `kernels` has each one's name, by its symbol."""
    if name in kernels:
        return name
    # An `extern "C"` kernel's symbol leaves out its namespace.
    symbol = next((each for each in kernels if same_name(kernels[each], name)), name.rpartition("::")[2])
    return symbol if symbol in kernels else None


def missing_kernel(name: str, present: Iterable[str]) -> MissingKernelError:
    listed = ", ".join(present) or "none"
    return MissingKernelError(f"{name}(): the code has no kernel of this name; it has {listed} {NOT_FOUND}")


def _declaration(symbol: str) -> str:
    """Its qualified name, with the parameters if it is a kernel's."""
    return _demangled(symbol).replace("(anonymous namespace)::", "").removeprefix("void ")


def _demangled(symbol: str) -> str:
    if not symbol.startswith("_Z"):  # else `f` would be read as the type float
        return symbol
    runtime = ctypes.CDLL("libstdc++.so.6")  # the extension modules have loaded it
    demangle = runtime["__cxa_demangle"]
    demangle.restype = ctypes.c_void_p
    text = demangle(symbol.encode(), None, None, ctypes.byref(ctypes.c_int()))
    if not text:
        return symbol
    try:
        return ctypes.string_at(text).decode()
    finally:
        ctypes.CDLL(None).free(ctypes.c_void_p(text))  # the process's, which may not be the C library's


def parameters_of_symbol(symbol: str) -> str:
    """Such as "(float*, int)"."""
    return _declaration(symbol).removeprefix(source_name(symbol))


def types_in_symbol(symbol: str) -> list[str]:
    """Such as ["float*", "int"]. An `extern "C"` kernel's has none."""
    types, depth = [""], 0
    for piece in re.split(r"(, |[<>()])", parameters_of_symbol(symbol)[1:-1]):
        depth += (piece in ("<", "(")) - (piece in (">", ")"))
        if piece == ", " and not depth:
            types.append("")
        else:
            types[-1] += piece
    return [each for each in types if each]
