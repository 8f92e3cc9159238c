"""Compiling to a cubin with NVRTC, which needs no driver and no GPU."""

import contextlib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from ...codegen.guesses import settling_guesses
from ...codegen.headers import INCLUDE_DIR
from ...codegen.promises import without_broken_promise
from ...errors import BackendError, CompileError
from ...lazy_imports import imported
from .. import bundled
from ..base import Artifact, Unit
from ..cache import compiled
from ..cache.includes import code_with_headers
from .byte_order_marks import without_byte_order_marks
from .targets import TARGET, best_machine_code, best_ptx, narrower_targets
from .toolkit import INSTALL, toolkit
from .usage import VERBOSE, ignored_setmaxnreg, split_report

OWN_HEADERS = (INCLUDE_DIR, INCLUDE_DIR / "cuda_toolkit")
_TESTS_TARGET = r"__CUDA_ARCH_(FEAT_|(FAMILY_)?SPECIFIC__|HAS_FEATURE)|NV_HAS_FEATURE_SM|NV_IS_FAMILY"
_BARRIER = r"(?m)^\s*(@!?%\w+\s+)?(bar|barrier)(\.cta)?\.(sync|red|arrive)\b"


def compile_for_target(
    unit: Unit, target: str, name_expressions: Sequence[str] = (), library_dirs: Sequence[Path] = ()
) -> Artifact:
    """For a target such as "sm_90" or "sm_90a". If the code needs a narrower one, the fact "target" names that."""
    if not re.fullmatch(TARGET, target):
        raise ValueError(f"{unit.name}(): an architecture is named like 'sm_90', not {target!r}")
    return _compile_or_narrow(unit, target, name_expressions, library_dirs)[1]


def compile_for_cuda(
    unit: Unit, arch: str, name_expressions: Sequence[str] = (), library_dirs: Sequence[Path] = ()
) -> tuple[str, Artifact]:
    """For a device of this architecture: a bundle's machine code, or else NVRTC's, or else a bundle's PTX.

    The facts hold the PTX, whether it has a barrier, and the symbol for each name expression.
    """

    def fitting(targets: Sequence[str]) -> list[str]:
        return [best_machine_code(arch, targets) or "", best_ptx(arch, targets) or ""]

    def compile(unit: Unit) -> tuple[str, Artifact]:
        return _compile_for_device(unit, arch, name_expressions, library_dirs)

    key, artifact, target = bundled.bundled_or_compiled(unit, arch, fitting, compile)
    if target and not best_machine_code(arch, [target]):
        return f"{key} as PTX", Artifact(artifact.binary, {**artifact.facts, "from_ptx": True})
    return key, artifact


def _compile_for_device(
    unit: Unit, arch: str, name_expressions: Sequence[str], library_dirs: Sequence[Path]
) -> tuple[str, Artifact]:
    """What was compiled ahead for a narrower target comes first, unless the code can tell the difference."""
    for target in narrower_targets(arch):
        with contextlib.suppress(_NotCached):
            found = _cached(unit, target, name_expressions, library_dirs, _decline)
            if not re.search(_TESTS_TARGET, code_with_headers(unit.source, unit.options, unit.include_dirs)):
                return _accepted(unit, *found)
    return _compile_or_narrow(unit, arch, name_expressions, library_dirs)


def _compile_or_narrow(
    unit: Unit, target: str, name_expressions: Sequence[str], library_dirs: Sequence[Path]
) -> tuple[str, Artifact]:
    # nvcc's -gencode is not passed on, but it may ask for this architecture's own target.
    if unit.raw and re.search(rf"arch=compute_{target.removeprefix('sm_')}a\b", " ".join(unit.raw.options)):
        key, artifact = _compile_or_narrow(unit, f"{target}a", name_expressions, library_dirs)
        return key, artifact._replace(facts={**artifact.facts, "target": f"{target}a"})
    try:
        key, artifact = _cached(unit, target, name_expressions, library_dirs, run_nvrtc)
    except CompileError as error:
        # It may use what only this very architecture has. More static shared memory stays refused, as on the CPU.
        narrower = narrower_targets(target)[0] if target[-1].isdigit() and narrower_targets(target) else None
        if not narrower or "too much shared data" in error.log:
            raise
        try:
            key, artifact = _cached(unit, narrower, name_expressions, library_dirs, run_nvrtc)
        except CompileError as second:
            if str(second).replace(narrower, target) != str(error).replace(narrower, target):
                error.add_note(str(second))
            raise error from None
        artifact = artifact._replace(facts={**artifact.facts, "target": narrower})
    return _accepted(unit, key, artifact)


def _accepted(unit: Unit, key: str, artifact: Artifact) -> tuple[str, Artifact]:
    advice = ignored_setmaxnreg(artifact.facts.get("report", ""), is_generated=unit.kernel is not None)
    if advice and not (unit.kernel and unit.kernel.body.checked):  # a checked variant goes without min_blocks
        raise CompileError(f"{unit.name}(): {advice}")
    return key, artifact


class _NotCached(Exception):
    pass


def _decline(*_: object) -> NoReturn:
    raise _NotCached


def _cached(
    unit: Unit,
    target: str,
    name_expressions: Sequence[str],
    library_dirs: Sequence[Path],
    build: Callable[[str, Sequence[str], Sequence[str]], Artifact],
) -> tuple[str, Artifact]:
    own_dirs = (*library_dirs, *OWN_HEADERS)
    toolchain = repr((toolkit().identity, list(name_expressions), nvcc_identity(unit)))

    def by_either_compiler() -> Artifact:
        try:
            return build(unit.source, nvrtc_options(unit, target, own_dirs), name_expressions)
        except CompileError as error:
            return nvcc_after(error, unit).compile_to_cubin(unit, target)  # type: ignore[no-any-return]

    return compiled(unit, target, toolchain, own_dirs, by_either_compiler)


def nvcc_identity(unit: Unit) -> object:
    return imported("cubepack.backends.cuda.nvcc").identity(unit) if unit.raw and unit.raw.backend == "nvcc" else None


def nvcc_after(refusal: CompileError, unit: Unit) -> ModuleType:
    """The module that runs nvcc, if the source is for that. Else NVRTC's refusal stands."""
    if not (unit.raw and unit.raw.backend == "nvcc"):
        raise refusal
    nvcc: ModuleType = imported("cubepack.backends.cuda.nvcc")
    if not nvcc.find_nvcc():
        raise CompileError(f"{refusal}\n{nvcc.NOT_FOUND}") from None
    return nvcc


def nvrtc_options(unit: Unit, target: str, own_dirs: Sequence[Path]) -> list[str]:
    defaults = {
        f"-arch={target}": ("arch", "gpu-architecture"),
        "-std=c++17": ("std",),
        "-default-device": ("default-device", "device-as-default-execution-space"),
    }
    if toolkit().version >= (12, 9):  # its own cache starts the driver, which a forked child then cannot use
        defaults["--no-cache"] = ("no-cache",)
    # NVRTC refuses an option given twice.
    given = {option.strip().lstrip("-").replace("=", " ").partition(" ")[0] for option in unit.options}
    return [
        *(f"-I{folder}" for folder in (*unit.include_dirs, *own_dirs, *toolkit().headers)),
        *unit.options,
        "-diag-suppress=128",  # our templates have loops over no axes, which it calls unreachable
        *(option for option, names in defaults.items() if given.isdisjoint(names)),
    ]


@settling_guesses
def run_nvrtc(source: str, options: Sequence[str], name_expressions: Sequence[str], ptx_only: bool = False) -> Artifact:
    artifact = _compile_with_any_headers(source, options, name_expressions, ptx_only)
    if (kept := without_broken_promise(options, artifact.facts["ptx"])) != list(options):
        return _compile_with_any_headers(source, kept, name_expressions, ptx_only)
    return artifact


def _compile_with_any_headers(
    source: str, options: Sequence[str], name_expressions: Sequence[str], ptx_only: bool
) -> Artifact:
    """NVRTC refuses a header that starts with a byte order mark."""
    try:
        return _compile(source, options, {}, name_expressions, ptx_only)
    except CompileError as error:
        if "unrecognized token" not in str(error):
            raise
    with without_byte_order_marks(source, options, toolkit().headers) as (other_options, headers):
        return _compile(source, other_options, headers, name_expressions, ptx_only)


def _compile(
    source: str, options: Sequence[str], headers: Mapping[str, str], name_expressions: Sequence[str], ptx_only: bool
) -> Artifact:
    try:
        nvrtc = imported("cuda.bindings.nvrtc")
    except ImportError as error:
        raise BackendError(f"NVRTC could not be loaded ({error}); {INSTALL}") from error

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
    texts, names = (list(map(os.fsencode, each)) for each in (headers.values(), headers))
    program = checked(*nvrtc.nvrtcCreateProgram(os.fsencode(source), b"kernel.cu", len(names), texts, names))
    try:
        for expression in name_expressions:
            checked(*nvrtc.nvrtcAddNameExpression(program, expression.encode()))
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options) + 1, list(map(os.fsencode, [*options, VERBOSE])))
        log, report = split_report(fetched("ProgramLog").rstrip(b"\0").decode(errors="replace"))
        if status:
            if re.search(r'(open|find) source file "(cuda_|crt/|mma\.h|cuda/|nv/)', log):
                log += "\nThe CUDA headers are missing for NVRTC {}.{}; {}".format(*toolkit().version, INSTALL)
            raise CompileError(log or status.name)
        cubin, ptx = fetched("CUBIN"), fetched("PTX").rstrip(b"\0").decode(errors="replace")
        if not cubin and not ptx_only:
            raise CompileError(f"the options {list(options)} make NVRTC produce no machine code")
        symbols = {
            expression: checked(*nvrtc.nvrtcGetLoweredName(program, expression.encode())).decode()
            for expression in name_expressions
        }
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    facts = {"ptx": ptx, "synchronizes": bool(re.search(_BARRIER, ptx)), "symbols": symbols, "log": log}
    if any(re.search(r"ptxas.*(-v\b|verbose)|^(-v|--verbose)$", option) for option in options):
        facts["log"] = f"{log}\n{report}".strip()  # the user asked to see it
    return Artifact(cubin, {**facts, "report": report})
