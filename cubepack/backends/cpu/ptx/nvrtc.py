"""From CUDA source to PTX that says which line each instruction came from."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ....codegen.headers import INCLUDE_DIR
from ....codegen.raw_source import OUR_FILE, is_old_standard
from ....errors import BackendError, CompileError
from ....interop.cupy_package import cupy_headers
from ...base import Unit
from ...cuda.nvrtc import OWN_HEADERS, nvcc_after, nvrtc_options, run_nvrtc
from ...cuda.toolkit import Toolkit, toolkit
from .lines import Origin
from .parse import parse
from .syntax import Module, PtxError

_TARGET = "compute_90"
_OUR_LINES = "<generated for the PTX route>"
_PROLOGUE = f'#define cubepack_translated\n#line 1 "{_OUR_LINES}"\n'
_INSTALL = "install it with `pip install 'cubepack[nvrtc13]'`, which needs no GPU"
# We choose the level of debugging, and the host's processor is no business of NVRTC's.
_DROPPED = r"\s*(-G|--device-debug|-lineinfo|--generate-line-info|--?dopt[= ].*|-march=.*|-mtune=.*)\s*"
_LIBRARY_FOLDERS = (
    r"/site-packages/(nvidia|cupy|cutlass_library|torch)/|/include/(cute|cutlass|cccl|crt|c\+\+)/"
    r"|/cuda[^/]*/(bin/\.\./)?(targets|include)/"
)


class Ptx(NamedTuple):
    module: Module
    origin: Origin
    symbols: dict[str, str]  # the symbol of each name expression
    log: str
    text: str


def installed_toolkit(who: str) -> Toolkit:
    try:
        return toolkit()
    except BackendError as error:
        cause = error.__cause__ or error
        raise BackendError(f"{who}() takes the PTX route to the CPU, which needs NVRTC ({cause}); {_INSTALL}") from None


def header_folders() -> tuple[Path, ...]:
    """CuPy's come first if it is there, as on a GPU."""
    return (*cupy_headers(), *OWN_HEADERS)


def ptx_of(unit: Unit, name_expressions: Sequence[str], debug: bool = False) -> Ptx:
    """With `debug`, each access in the source is one instruction."""
    kept = (each for each in unit.options if not re.fullmatch(_DROPPED, each) and not is_old_standard(each))
    options = [
        re.sub(r"^(\s*--?(?:gpu-)?arch(?:itecture)?[= ]|)sm_(?=\d+\w?\s*$)", r"\1compute_", each) for each in kept
    ]
    flags = nvrtc_options(unit._replace(options=(*options, "-G" if debug else "-lineinfo")), _TARGET, header_folders())
    try:
        facts = run_nvrtc(_PROLOGUE + unit.source, flags, name_expressions, ptx_only=True).facts
    except CompileError as error:
        facts = nvcc_after(error, unit).compile_to_ptx(unit, _TARGET, debug).facts
    text, name = facts["ptx"], f"<PTX of {unit.name}>"
    try:
        module = parse(text)
    except PtxError as error:
        raise CompileError(_malformed(text, error, name, _Files(unit))) from None
    return Ptx(module, Origin(name, _Files(unit).users), facts["symbols"], facts["log"], text)


def _malformed(text: str, error: PtxError, name: str, files: "_Files") -> str:
    """Only inline PTX can be, so this looks for the user's line that the text before it names last."""
    named = dict(re.findall(r'(?m)^\s*\.file\s+(\d+) "(.*?)"', text))
    before = re.findall(r"(?m)^\s*\.loc\s+(\d+) (\d+)", "\n".join(text.split("\n", error.line)[: error.line]))
    places = (f"{file}:{line}" for number, line in reversed(before) if (file := files.users(named.get(number, ""))))
    return f"{next(places, f'{name}:{error.line}')}: error: in PTX, {error.problem}"


class _Files:
    def __init__(self, unit: Unit) -> None:
        quoted = re.findall(r'(?m)^#line \d+ "(.*)"$', unit.source)
        # NVRTC puts the working folder before a name that is not a whole path.
        names = [_OUR_LINES, *(re.sub(r"\\(.)", r"\1", each) for each in quoted)]
        self._given = {os.path.abspath(name): name for name in names}
        self._libraries = tuple(os.path.join(folder, "") for folder in (str(INCLUDE_DIR), *toolkit().headers))

    def users(self, file: str) -> str | None:
        path = os.path.abspath(file)
        if name := self._given.get(path):
            return None if name.startswith(("<generated for ", OUR_FILE)) else name
        is_library = path.startswith(self._libraries) or re.search(_LIBRARY_FOLDERS, path)
        return path if os.path.isfile(path) and not is_library else None
