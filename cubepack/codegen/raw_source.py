"""A raw kernel's source and options: what is accepted, and how it is pickled."""

import pickle
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .implicit import implicit_declarations

FORMAT = 1

_RELOCATABLE = r"\s*(-dc|--device-c|-dlto|--dlink-time-opt|(-rdc|--relocatable-device-code)(?![= ]false).*)\s*"
_CUCOMPLEX = r'(?m)^([ \t]*#[ \t]*include[ \t]*)[<"]cuComplex\.h[>"]'


class RawSource(NamedTuple):
    code: str
    options: tuple[str, ...]
    name_expressions: tuple[str, ...]
    translate_cucomplex: bool

    def text(self, before: str = "", after: str = "") -> str:
        """The code between two pieces of ours, with its own line numbers."""
        code = self.code.removeprefix("\ufeff")
        if self.translate_cucomplex:
            code = re.sub(_CUCOMPLEX, r"\1<cupy/cuComplex_bridge.h>", code)
            before = f"#include <cupy/complex.cuh>\n{before}"
        before += implicit_declarations(code, self.options)
        return f'{before}\n#line 1 "kernel.cu"\n{code}\n\n#line 1 "added by cubepack"\n{after}\n'


def checked_source(
    who: str,
    code: str,
    options: Iterable[str],
    name_expressions: Iterable[str],
    backend: str,
    translate_cucomplex: bool,
    jitify: bool,
) -> RawSource:
    if not isinstance(code, str):
        raise TypeError(f"{who}(): code must be a string, not {type(code).__name__}")
    if backend != "nvrtc":
        raise ValueError(f"{who}(): backend={backend!r} is not supported; only 'nvrtc' is")
    if jitify:
        raise ValueError(f"{who}(): jitify=True is not supported; include libcu++'s <cuda/std/...> headers")
    options = _strings(options, who, "options")
    for option in options:
        if re.fullmatch(_RELOCATABLE, option):
            raise ValueError(f"{who}(): the option {option} is not supported, since nothing is linked")
    return RawSource(code, options, _strings(name_expressions, who, "name_expressions"), translate_cucomplex)


def _strings(given: Iterable[str], who: str, what: str) -> tuple[str, ...]:
    if isinstance(given, Iterable) and not isinstance(given, str):
        given = tuple(given)
        if all(isinstance(each, str) for each in given):
            return given
    raise TypeError(f"{who}(): {what} must be a tuple of strings, not {given!r}")


def state_of(source: RawSource, **more: object) -> dict[str, Any]:
    return {"format": FORMAT, **source._asdict(), **more}


def source_from(state: Mapping[str, Any]) -> RawSource:
    if state.get("format") != FORMAT:
        raise pickle.UnpicklingError(
            f"this raw kernel was pickled in format {state.get('format')}, "
            f"but this cubepack reads format {FORMAT}; upgrade it"
        )
    return RawSource(*(state[field] for field in RawSource._fields))
