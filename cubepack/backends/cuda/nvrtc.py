"""Compiling to a cubin with NVRTC, which needs no driver and no GPU."""

import functools
import hashlib
import os
import re
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from ...codegen.headers import INCLUDE_DIR
from ...errors import BackendError, CompileError
from ...interop.cupy_package import INSTALL
from ..base import Artifact, Unit
from ..cache import compiled

_OWN_HEADERS = (INCLUDE_DIR, INCLUDE_DIR / "cuda_toolkit")
_BARRIER = r"(?m)^\s*(@!?%\w+\s+)?(bar|barrier)(\.cta)?\.(sync|red|arrive)\b"


@functools.cache
def _library() -> Any:
    try:
        nvrtc = import_module("cuda.bindings.nvrtc")
        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError, OSError) as error:
        raise BackendError(f"NVRTC could not be loaded ({error}); {INSTALL}") from error
    return nvrtc


def version() -> tuple[int, int]:
    _, major, minor = _library().nvrtcVersion()
    return major, minor


@functools.cache
def toolkit_headers() -> tuple[str, ...]:
    """The folders of cuda_fp16.h, of the crt that mma.h needs, and of libcu++."""
    _library()
    find = import_module("cuda.pathfinder").find_nvidia_header_directory
    return tuple(dict.fromkeys(filter(None, map(find, ("cudart", "nvcc", "cccl")))))


@functools.cache
def _identity() -> str:
    """Patch releases share a version number, so the library's size and the headers themselves count too."""
    library = import_module("cuda.pathfinder").load_nvidia_dynamic_lib("nvrtc").abs_path
    digest = hashlib.sha256(repr((version(), library and os.path.getsize(library))).encode())
    for folder in toolkit_headers():
        for name in ("cuda_runtime_api.h", "cuda_fp16.hpp", "crt/mma.hpp", "cuda/std/__cccl/version.h"):
            if (path := Path(folder, name)).is_file():
                digest.update(path.read_bytes())
    return digest.hexdigest()


def compile_for_cuda(
    unit: Unit, arch: str, name_expressions: Sequence[str] = (), library_dirs: Sequence[Path] = ()
) -> tuple[str, Artifact]:
    """The facts hold the PTX, whether it has a barrier, and the symbol for each name expression."""
    if not re.fullmatch(r"sm_\d{2,3}[af]?", arch):
        raise ValueError(f"{unit.name}(): an architecture is named like 'sm_90', not {arch!r}")
    library_dirs = (*library_dirs, *_OWN_HEADERS)
    folders = (*unit.include_dirs, *map(str, library_dirs), *toolkit_headers())
    options = [*(f"-I{folder}" for folder in folders), *unit.options]
    options.append("-diag-suppress=128")  # our templates have loops over no axes, which it calls unreachable
    # NVRTC refuses an option given twice.
    for default, spellings in (
        (f"-arch={arch}", r"--?(gpu-)?arch"),
        ("-std=c++17", r"--?std\b"),
        ("-default-device", r"--?(device-as-)?default-(device|execution-space)"),
    ):
        if not any(re.match(spellings, option) for option in unit.options):
            options.append(default)
    toolchain = repr((_identity(), list(name_expressions)))
    return compiled(unit, arch, toolchain, library_dirs, lambda: _compile(unit.source, options, name_expressions))


def _compile(source: str, options: Sequence[str], name_expressions: Sequence[str]) -> Artifact:
    nvrtc = _library()

    def checked(status: Any, *results: Any) -> Any:
        if status:
            raise CompileError(f"NVRTC failed with {status.name}")
        return results[0] if results else None

    def fetched(what: str) -> bytes:
        buffer = bytearray(checked(*getattr(nvrtc, f"nvrtcGet{what}Size")(program)))
        if buffer:
            checked(*getattr(nvrtc, f"nvrtcGet{what}")(program, buffer))
        return bytes(buffer)

    if any("\0" in text for text in (source, *options, *name_expressions)):
        raise CompileError("the source or an option holds a NUL character, where NVRTC would stop reading")
    program = checked(*nvrtc.nvrtcCreateProgram(os.fsencode(source), b"kernel.cu", 0, [], []))
    try:
        for expression in name_expressions:
            checked(*nvrtc.nvrtcAddNameExpression(program, expression.encode()))
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), list(map(os.fsencode, options)))
        log = fetched("ProgramLog").rstrip(b"\0").decode(errors="replace").strip()
        if status:
            missing = re.search(r'(open|find) source file "(cuda_|crt/|mma\.h|cuda/|nv/)', log)
            raise CompileError(f"{log}\nThe CUDA headers are missing; {INSTALL}" if missing else log or status.name)
        cubin, ptx = fetched("CUBIN"), fetched("PTX").rstrip(b"\0").decode(errors="replace")
        if not cubin:
            raise CompileError(f"the options {list(options)} make NVRTC produce no machine code")
        symbols = {
            expression: checked(*nvrtc.nvrtcGetLoweredName(program, expression.encode())).decode()
            for expression in name_expressions
        }
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    facts = {"ptx": ptx, "synchronizes": bool(re.search(_BARRIER, ptx)), "symbols": symbols, "log": log}
    return Artifact(cubin, facts)
