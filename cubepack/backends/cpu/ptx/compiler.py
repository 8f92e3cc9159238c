"""From CUDA source or a PTX file to a library for the CPU, through the cache."""

import contextlib
import functools
import hashlib
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ....codegen.headers import INCLUDE_DIR
from ....errors import BackendError, CompileError, LaunchError
from ...base import Artifact, Unit
from ...cache import compiled
from ...cuda.nvrtc import nvcc_identity
from ...names import symbol_among
from ..compiler import compile_translation, processor_options, toolchain_identity
from ..routes import TARGET
from .emit import Translation, kernels_in, translate
from .lines import Origin
from .nvrtc import Ptx, header_folders, installed_toolkit, ptx_of
from .parse import parse
from .syntax import Function, Module, PtxError
from .tokens import MAX_BYTES
from .traits import traits_of

# In instructions. `-G` shows the sanitizer every access, but makes a template library's code fifty times as long.
_MOST_TO_TRY_DEBUG, _MOST_IN_DEBUG = 1500, 12_000
_MOST_TO_OPTIMIZE_FULLY = 1000

_FLAGS = ("-fwrapv", "-ffp-contract=off", "-fno-delete-null-pointer-checks", "-fno-finite-loops", "-w")
_SANITIZED = '#include "cubepack/ptx/sanitized_source.h"\n'


def compile_ptx(
    unit: Unit, kernel_name: str, instrumented: bool = False, name_expressions: Sequence[str] = ()
) -> tuple[str, Artifact]:
    """One kernel of source in the CUDA dialect. Its facts are those of the module and of that kernel together."""
    if instrumented:
        unit = unit._replace(source=_SANITIZED + unit.source, reason="for the sanitizer")

    def translated(ptx: Ptx, optimized: bool) -> Translation:
        kernel = kernel_named(ptx.module, ptx.symbols.get(kernel_name, kernel_name))
        return _of_one(translate(ptx.module, ptx.origin, [kernel], instrumented, optimized))

    def build() -> Artifact:
        ptx = ptx_of(unit, name_expressions)
        translation = translated(ptx, optimized=True)
        multiplies = instrumented and traits_of(ptx.module).multiplies  # `-G` would hide its registers
        uses_cute = any(re.search(r"/(cute|cutlass)/", file) for file in ptx.module.files.values())
        if instrumented and translation.instructions <= _MOST_TO_TRY_DEBUG and not (uses_cute or multiplies):
            # It keeps code that never runs, which may be too long or not supported.
            with contextlib.suppress(CompileError):
                debug = translated(ptx_of(unit, name_expressions, debug=True), optimized=False)
                translation = debug if debug.instructions <= _MOST_IN_DEBUG else translation
        return library_of(translation, unit, "" if instrumented else ptx.log)

    return compiled_by_nvrtc(unit, [kernel_name, instrumented, *name_expressions], build)


def compile_file(path: str, instrumented_kernel: str | None = None) -> tuple[str, Artifact]:
    """All the kernels of a PTX file, or one for the sanitizer."""
    unit = Unit(instrumented_kernel or "RawModule", _text_of(path))

    def build() -> Artifact:
        module = parse(unit.source)
        if instrumented_kernel is None:
            return library_of(translate(module, Origin(path), kernels_in(module)), unit, "")
        kernel, optimized = kernel_named(module, instrumented_kernel), not module.is_debug
        return library_of(_of_one(translate(module, Origin(path), [kernel], True, optimized)), unit, "")

    toolchain = repr([_translator(), toolchain_identity(), path, instrumented_kernel])
    return compiled(unit, TARGET, toolchain, (), _naming_lines(build, path))


def compiled_by_nvrtc(unit: Unit, request: Sequence[Any], build: Callable[[], Artifact]) -> tuple[str, Artifact]:
    """`request` is all that `build` depends on besides the unit."""
    toolchain = repr([installed_toolkit(unit.name).identity, _translator(), toolchain_identity(), *request])
    toolchain += repr(nvcc_identity(unit))
    return compiled(unit, TARGET, toolchain, header_folders(), _naming_lines(build, f"<PTX of {unit.name}>"))


def library_of(translation: Translation, unit: Unit, log: str) -> Artifact:
    level = "-O2" if translation.instructions <= _MOST_TO_OPTIMIZE_FULLY else "-O1"
    binary = compile_translation(translation.source, [level, *_FLAGS, *processor_options(unit.options)])
    return Artifact(binary, {**translation.facts, "route": "ptx", "log": log})


def kernel_named(module: Module, name: str) -> Function:
    kernels = {kernel.name: kernel for kernel in kernels_in(module)}
    if (symbol := symbol_among({each: each for each in kernels}, name)) is None:
        raise CompileError(f"the code has no kernel named {name}")
    return kernels[symbol]


def _of_one(translation: Translation) -> Translation:
    (own,) = translation.facts["kernels"].values()
    if own["refusal"]:
        raise CompileError(own["refusal"])
    return translation._replace(facts={**translation.facts, **own})


def _naming_lines(build: Callable[[], Artifact], file: str) -> Callable[[], Artifact]:
    def wrapped() -> Artifact:
        try:
            return build()
        except PtxError as error:
            raise CompileError(f"{file}:{error.line}: error: {error.problem}") from None

    return wrapped


def _text_of(path: str) -> str:
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise LaunchError(f"RawModule(): {error} (CUDA_ERROR_FILE_NOT_FOUND)") from error
    if content.startswith((b"\x7fELF", b"\x50\xed\x55\xba")):
        raise BackendError(
            f"RawModule(): {path} is machine code for a GPU, and cannot run on the CPU; pass PTX or code="
        )
    if len(content) > MAX_BYTES:
        line = content.count(b"\n") + 1
        raise CompileError(f"{path}:{line}: error: the PTX passes the limit of {MAX_BYTES >> 20} MiB")
    # NVRTC ends its PTX with a NUL, which is often saved with it.
    return content.rstrip(b"\0").decode("utf-8-sig", errors="replace")


@functools.cache
def _translator() -> str:
    """A digest of this package and of the headers that its output includes."""
    headers = INCLUDE_DIR / "cubepack"
    files = [*Path(__file__).parent.rglob("*.py"), *headers.glob("ptx/*.h"), *headers.rglob("*abi.h")]
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()
