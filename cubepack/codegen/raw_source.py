"""A raw kernel's source and options: what is accepted, and how it is pickled."""

import os
import pickle
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from .implicit import implicit_declarations
from .text import Origin, line_directive

FORMAT = 2
OUR_FILE = "added by cubepack"  # what the compiler calls the lines after the user's

_PICKLED = ("code", "options", "name_expressions", "translate_cucomplex", "backend", "path")
_RELOCATABLE = r"\s*(-dc|--device-c|-dlto|--dlink-time-opt|(-rdc|--relocatable-device-code)(?![= ]false).*)\s*"
# What only nvcc takes: for the host's compiler, for choosing what to make, or for what NVRTC always does.
_NVCC_SWITCH = (
    r"-O\d|-g|-m64|--?(cubin|ptx|debug|expt-relaxed-constexpr|(expt-)?extended-lambda|allow-unsupported-compiler)"
    r"|--?(gpu-)?arch(itecture)?[= ](native|all|all-major)"
)
_NVCC_OPTION = (
    r"(?s)--?(Xcompiler|compiler-options|ccbin|compiler-bindir|gencode|generate-code|optimize|cudart|Xcudafe|threads)"
    r"([= ].*)?"
)
_FOR_HOST = r"(?s)--?(?:Xcompiler|compiler-options)(?:[= ](.*))?"
_FOR_PREPROCESSOR = r"(-[DUI]|-include|-isystem|-iquote|-idirafter)(.*)"
_LISTED_MACROS = r"-[DU]\w+(,[A-Za-z_]\w*(=[\w.]*)?)+|-D\w+=[\w.]*(,[A-Za-z_]\w*=[\w.]*)+"
_CUCOMPLEX = r'(?m)^([ \t]*#[ \t]*include[ \t]*)[<"]cuComplex\.h[>"]'
_FROM_FILE = 'give code=Path(file).read_text(), and options=["-Ifolder"] for the headers beside it'


class RawSource(NamedTuple):
    code: str
    options: tuple[str, ...]
    name_expressions: tuple[str, ...]
    translate_cucomplex: bool
    backend: str = "nvrtc"  # that the code and the options were written for
    path: str | None = None  # of a cubin or PTX, in place of the code
    # The rest is for a Global, and is never pickled.
    origin: Origin = Origin("kernel.cu", 1)
    wanted: tuple[str, ...] = ()  # of the name expressions; the others only share this compile and its variables

    @property
    def plain_options(self) -> tuple[str, ...]:
        """With each macro and folder as an option of its own, as every compiler takes it."""
        return tuple(_spelled_out(self.options)) if self.backend == "nvcc" else self.options

    @property
    def compiler_options(self) -> tuple[str, ...]:
        return tuple(_without_nvccs(self.plain_options)) if self.backend == "nvcc" else self.options

    def text(self, before: str = "", after: str = "", implicit: bool = True) -> str:
        """The code between two pieces of ours, with its own line numbers."""
        code = self.code.removeprefix("\ufeff")
        if self.translate_cucomplex:
            code = re.sub(_CUCOMPLEX, r"\1<cupy/cuComplex_bridge.h>", code)
            before = f"#include <cupy/complex.cuh>\n{before}"
        if implicit:
            before += implicit_declarations(code, self.options)
        return f'{before}\n{line_directive(self.origin)}\n{code}\n\n#line 1 "{OUR_FILE}"\n{after}\n'


def is_old_standard(option: str) -> bool:
    """Whether it asks for a C++ before 17, which raw.h and our other headers need."""
    return bool(re.fullmatch(r"\s*--?std[= ]c\+\+(03|11|14)\s*", option))


def _spelled_out(options: Iterable[str]) -> Iterator[str]:
    """nvcc splits lists at commas, and has the host's compiler preprocess device code too, with its options first."""
    remaining, for_host, others = iter(options), list[str](), list[str]()
    for option in remaining:
        if match := re.fullmatch(_FOR_HOST, text := option.strip()):
            for_host += re.split(r"[\s,]+", (match[1] or next(remaining, "")).strip().strip("'\""))
        elif re.fullmatch(_LISTED_MACROS, text) or (text.startswith("-I") and not os.path.isdir(text[2:].strip("= "))):
            others += [text[:2] + each for each in text[2:].split(",")]
        else:
            others.append(option)
    words = (word for word in for_host if word not in ("", "-Wp"))
    for word in words:
        if match := re.fullmatch(_FOR_PREPROCESSOR, word):
            flag = {"-D": "-D", "-U": "-U", "-include": "--pre-include="}.get(match[1], "-I")
            yield flag + (match[2] or next(words, ""))
        else:
            others.append(f"-Xcompiler={word}")
    yield from others


def _without_nvccs(options: Iterable[str]) -> Iterator[str]:
    remaining = iter(options)
    for option in remaining:
        if match := re.fullmatch(_NVCC_OPTION, option.strip()):
            if not match[2]:
                next(remaining, None)  # its value
        elif not re.fullmatch(_NVCC_SWITCH, option.strip()):
            yield option


def checked_source(
    who: str,
    code: str,
    options: Iterable[str],
    name_expressions: Iterable[str],
    backend: str,
    translate_cucomplex: bool,
    path: str | os.PathLike[str] | None = None,
) -> RawSource:
    if not isinstance(code, str):
        advice = f"; {_FROM_FILE}" if isinstance(code, os.PathLike) else ""
        raise TypeError(f"{who}(): code must be a string, not {type(code).__name__}{advice}")
    if backend not in ("nvrtc", "nvcc"):
        raise ValueError(f"{who}(): backend must be 'nvrtc' or 'nvcc', not {backend!r}")
    options = _strings(options, who, "options")
    for option in options:
        if re.fullmatch(_RELOCATABLE, option):
            raise ValueError(f"{who}(): the option {option} is not supported, since nothing is linked")
    expressions = _strings(name_expressions, who, "name_expressions")
    if path is not None:
        if expressions:
            raise ValueError(f"{who}(): name_expressions need code=; a file's kernels go by their symbols")
        path = os.path.abspath(os.fsdecode(path))
        if path.endswith((".cu", ".cuh")):
            raise ValueError(f"{who}(): path= takes a cubin, a fatbin or PTX, but {path} is source; {_FROM_FILE}")
    return RawSource(code, options, expressions, translate_cucomplex, backend, path)


def _strings(given: Iterable[str], who: str, what: str) -> tuple[str, ...]:
    if isinstance(given, Iterable) and not isinstance(given, str):
        given = tuple(given)
        if all(isinstance(each, str) for each in given):
            return given
    raise TypeError(f"{who}(): {what} must be a tuple of strings, not {given!r}")


def state_of(source: RawSource, **more: object) -> dict[str, Any]:
    return {"format": FORMAT, **{field: getattr(source, field) for field in _PICKLED}, **more}


def source_from(state: Mapping[str, Any]) -> RawSource:
    if state.get("format") not in (1, FORMAT):
        raise pickle.UnpicklingError(
            f"this raw kernel was pickled in format {state.get('format')}, "
            f"but this cubepack reads formats 1 and {FORMAT}; upgrade it"
        )
    return RawSource(**{field: state[field] for field in _PICKLED if field in state})
