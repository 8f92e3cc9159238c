"""A raw source as a unit to compile, on either back end."""

import contextlib
import re
from collections.abc import Iterator, Sequence

from ..codegen.raw_parameters import Parameter, parameters_in
from ..codegen.raw_source import RawSource
from ..errors import CompileError
from .base import Artifact, Part, RawProgram, Unit, Written
from .cache.includes import code_with_headers
from .names import same_name, source_name

_TORCH = r'#\s*include\s*[<"](torch|ATen|c10)/'
_HOST_CODE = (
    r"<<<|\bmain\s*\(|\bcuda(Malloc|Memcpy|DeviceSynchronize|GetLastError|Error_t)"
    r"|#\s*include\s*<(iostream|vector|string|memory|chrono|random|stdexcept|thrust/\w+_vector\.h|pybind11/.*)>"
)
_FILE_NAME = r"[^\n;{}#]+\.(cu|cuh|h|hpp|cpp)"
# As g++ and clang++ say it, and as NVRTC does.
_MISSING_HEADER = r"""error: '?([^\s']+)(?:: No such file|' file not found)|cannot open source file "(.+?)\""""
_LIBRARY = r"cublas|cufft|curand|cusolver|cusparse(?!Lt)"
_FOLDER_OPTIONS = 'options=["-Ifolder"], or with include_dirs= for a Global'


def raw_unit(source: RawSource, who: str, text: str, part: Part, described: Sequence[str]) -> Unit:
    """`text` is the source with our lines around it, which describe the parameters of these kernels."""
    options, facts = source.compiler_options, {"described": list(described)}
    return Unit(who, text, options, written=lambda: written_of(source), part=part, raw=source, facts=facts)


def written_of(source: RawSource) -> Written:
    names = source.wanted or source.name_expressions
    about = {"names": names, "cucomplex": source.translate_cucomplex, "backend": source.backend}
    return Written(source.code, source.options, (), about)


def place_among_described(artifact: Artifact, name: str) -> int | None:
    return next((at for at, each in enumerate(artifact.facts["described"]) if same_name(each, name)), None)


def described_parameters(artifact: Artifact, name: str) -> tuple[Parameter, ...] | None:
    at = place_among_described(artifact, name)
    return None if at is None else parameters_in(artifact.binary, at, name)


def users_code(source: RawSource) -> str:
    return code_with_headers(source.code, source.plain_options, ())


def includes_torch(code: str) -> bool:
    return bool(re.search(_TORCH, code))


@contextlib.contextmanager
def advising(source: RawSource) -> Iterator[None]:
    """Adds to a compiler's error what a file that was written for another build may need."""
    try:
        yield
    except CompileError as error:
        error.args = ("\n".join([str(error), *_advice(source, str(error))]),)
        raise


def _advice(source: RawSource, error: str) -> Iterator[str]:
    if re.fullmatch(_FILE_NAME, source.code.strip()):
        yield "The source is only a file's name. A Global takes a Path, and RawKernel and RawModule the file's text."
        return
    code = users_code(source)
    if missing := re.search(_MISSING_HEADER, error):
        header = missing[1] or missing[2]
        if library := re.match(_LIBRARY, header):
            yield (
                f"Host code is never run, but it needs its headers. For CUDA 13, `pip install nvidia-{library[0]}` "
                f"has {header}. If it is installed, give its folder with {_FOLDER_OPTIONS}."
            )
        elif f'"{header}"' in code and not re.match(_TORCH, f'#include "{header}"'):
            yield f"Give the folder of {header} with {_FOLDER_OPTIONS}."
    if source.backend != "nvcc" and re.search(f"{_TORCH}|{_HOST_CODE}", code):
        yield 'The source seems to have host code, which only nvcc takes; use backend="nvcc".'


def blank_variables_in(ptx: str, symbol: str) -> list[str]:
    """The variables with no initial value that this kernel, or a function that it calls, names."""
    blank = re.findall(r"(?m)^(?:\.visible |\.weak )?\.(?:global|const) [^=\n]* ([\w$]+)(?:\[\d+\])?;", ptx)
    if not blank:
        return []
    bodies = dict(
        re.findall(r"(?ms)^[.\w ]*\.(?:entry|func) +(?:\([^)]*\) *)?([\w$]+)\([^;{]*\{(.*?)^\}\n(?!\s*\S*;)", ptx)
    )
    named, pending = {symbol}, [symbol]
    while pending:
        words = set(re.findall(r"[\w$]+", bodies.get(pending.pop(), ""))) - named
        named |= words
        pending += words & bodies.keys()
    return [name for name in blank if name in named]


def kernel_names(source: RawSource, program: RawProgram) -> list[str]:
    """As the user would ask a GPU's program for them."""
    given = {program.code(name)[1]: name for name in source.name_expressions}
    return [given.get(symbol) or source_name(symbol) for symbol in program.symbols()]
