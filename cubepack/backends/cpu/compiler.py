"""Compiles a translation unit to a shared library with the host's C++ compiler."""

import contextlib
import functools
import os
import platform
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...codegen.guesses import settling_guesses
from ...codegen.headers import INCLUDE_DIR
from ...errors import BackendError, CompileError
from ..cache import machine_headers
from ..processor import processor
from .elf import Symbol, read_symbols, with_gaps_after_variables, with_sections_emptied
from .gpu_limits import split_variable_length_arrays, with_bounds_first, without_missing_returns
from .survey import Entry, Survey, is_extern_shared, is_static_shared

INCLUDE_DIRS: tuple[Path, ...] = (INCLUDE_DIR, INCLUDE_DIR / "cpu_toolkit")

# The user's options come after these, and so override them.
_DEFAULT_FLAGS = (
    "-std=c++17",
    "-O3",
    "-march=native",
    "-ffp-contract=fast",
    "-fno-strict-aliasing",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fsigned-char",
    "-fno-exceptions",
    "-fno-threadsafe-statics",
    "-fno-stack-protector",
    "-fstack-clash-protection",  # a large frame must not step over a fiber's guard page
    "-U_FORTIFY_SOURCE",
    "-Wno-narrowing",
    "-Wno-attributes",
    "-Wno-psabi",
    "-Wvla",
    "-Wunused-value",  # x[r, c] compiles, and means x[c]
    "-Wreturn-type",
    "-Wframe-larger-than=524288",  # CUDA's limit on local memory, and the size of a fiber's stack
)
_GCC_FLAGS = (
    "-Werror=frame-larger-than=524288",
    "-fno-gnu-unique",
    "-fno-extern-tls-init",
    "--param=max-inline-insns-auto=200",  # puts a mid-sized kernel inside its loop over threads
)
_CLANG_FLAGS = (
    "-Werror=frame-larger-than",
    "-Wno-pass-failed",
    "-fbracket-depth=8192",  # it counts each term of a fold over the parameters
    # Our versions of these follow CUDA's: they put -0 below +0, and saturate a result that is too large.
    *(f"-fno-builtin-{name}" for name in ("fmin", "fminf", "fmax", "fmaxf")),
    *(f"-fno-builtin-{name}{f}" for name in ("lrint", "llrint", "lround", "llround") for f in ("", "f")),
)
_CAST_FLAGS = ("-fsanitize=float-cast-overflow",) * (platform.machine() == "x86_64")  # see cpu/casts.h
# Loading and inspecting the library depend on these, so they come last.
_REQUIRED_FLAGS = (
    "-fPIC",
    "-fvisibility=hidden",
    "-ffunction-sections",
    "-fdata-sections",
    "-fno-builtin-printf",
    "-fno-lto",
    "-pipe",
)
_LINK_FLAGS = ("-shared", "-Wl,--gc-sections,-z,defs,-z,noexecstack,-Bsymbolic")
_EXPORTS = "{ global: cubepack_*; local: *; };"  # so that the linker drops the kernels that no entry runs

# NVRTC's options, by long and short name without dashes.
_PREPROCESSOR_OPTIONS = {
    **dict.fromkeys(("define-macro", "D"), "-D"),
    **dict.fromkeys(("undefine-macro", "U"), "-U"),
    **dict.fromkeys(("include-path", "I"), "-I"),
    **dict.fromkeys(("pre-include", "include"), "-include"),
}
_GPU_OPTIONS_WITH_VALUE = frozenset(
    """gpu-architecture arch gpu-code code maxrregcount ftz prec-div prec-sqrt relocatable-device-code rdc
    dopt ptxas-options Xptxas diag-suppress diag-warn diag-error split-compile optimization-info opt-info
    Ofast-compile Ofc builtin-move-forward builtin-initializer-list""".split()  # noqa: SIM905
)
_GPU_SWITCHES = frozenset(
    """use_fast_math generate-line-info lineinfo device-debug G restrict device-as-default-execution-space
    default-device extra-device-vectorization device-c dc device-w dw extensible-whole-program ewp
    dlink-time-opt dlto device-int128 expt-relaxed-constexpr extended-lambda expt-extended-lambda minimal
    disable-warnings w display-error-number err-no no-display-error-number no-err-no no-source-include
    no-cache pch Wno-deprecated-gpu-targets""".split()  # noqa: SIM905
)
_OPTIONS_WITH_VALUE = {*_PREPROCESSOR_OPTIONS, *_GPU_OPTIONS_WITH_VALUE, "std", "fmad"}

# Names shared with the headers in include/cubepack/cpu.
_EXTERN_SHARED = "cubepack_state_extern_shared"
_ORIGIN = "cubepack_state_origin"


@dataclass(frozen=True)
class Library:
    binary: bytes
    entries: dict[str, Entry]  # by symbol
    unexported: list[str]  # the symbols of a raw module's other kernels
    using_volatile: set[str]  # the entries that do, if it is instrumented
    initializes_variables: bool  # by code that runs when it is loaded
    variable_length_arrays: list[str]  # where they are declared
    log: str  # the compiler's other warnings
    headers: list[str]  # those that it read by an absolute path


@dataclass(frozen=True)
class Instrumentation:
    flags: Sequence[str]  # override the user's
    hooks: bytes  # an object file to link in
    link_flags: Sequence[str]
    gap_bytes: int  # left unused after each variable


def find_compiler() -> list[str]:
    """The command that runs the C++ compiler: $CXX, or the first usual name on the path."""
    try:
        configured = shlex.split(os.environ.get("CXX", ""))
    except ValueError as error:
        raise BackendError(f"CXX is not a valid command: {error}") from None
    if configured:
        if not shutil.which(configured[0]):
            raise BackendError(f"CXX names {configured[0]!r}, which was not found; install it or unset CXX")
        return configured
    for name in ("c++", "g++", "clang++"):
        if path := shutil.which(name):
            return [path]
    raise BackendError(
        "running kernels on the CPU needs a C++17 compiler: install g++ (for example with "
        "`apt install g++` or `dnf install gcc-c++`) or clang++, or name one in CXX"
    )


def toolchain_identity() -> str:
    """Everything besides the source and its options that decides what the binary holds."""
    return _identity(tuple(find_compiler()))


def is_clang() -> bool:
    return "clang" in _version(tuple(find_compiler()))


def processor_options(options: Sequence[str]) -> tuple[str, ...]:
    """Those that name the processor to build for, which for a bundle is not this one."""
    return tuple(option for option in options if option.startswith(("-march=", "-mtune=")))


def compile_object(source: str, options: Sequence[str] = ()) -> bytes:
    """An object file of our own, to link into libraries."""
    compiler = tuple(find_compiler())
    with _scratch_folder() as folder:
        unit, code = folder / "part.cpp", folder / "part.o"
        unit.write_text(source)
        flags = [*_default_flags(compiler), f"-I{INCLUDE_DIR}", *options, *_REQUIRED_FLAGS]
        _build([*compiler, *flags, "-c", str(unit), "-o", str(code)], code)
        return code.read_bytes()


def compile_translation(source: str, flags: Sequence[str]) -> bytes:
    """A library of C++ that we wrote, which needs only the C library."""
    compiler = tuple(find_compiler())
    with _scratch_folder() as folder:
        unit, library = folder / "translation.cpp", folder / "translation.so"
        unit.write_text(source)
        command = [*compiler, *_default_flags(compiler), f"-I{INCLUDE_DIR}", *flags, *_REQUIRED_FLAGS, str(unit)]
        _build([*command, *_LINK_FLAGS, *_libraries(()), "-o", str(library)], library)
        return library.read_bytes()


@settling_guesses
def compile_library(
    source: str,
    options: Sequence[str],
    include_dirs: Sequence[str],
    instrumentation: Instrumentation | None = None,
    keeps_variables: bool = False,
) -> Library:
    compiler = tuple(find_compiler())
    includes = [f"-I{folder}" for folder in (*INCLUDE_DIRS, *include_dirs)]
    flags = [*_default_flags(compiler), *_CAST_FLAGS, *includes, *_host_options(options)]
    flags += ["-fno-ipa-reference-addressable"] * (keeps_variables and not is_clang())
    # A host compiler lets a function run off its end. With this, it calls a handler there, which the survey sees.
    flags += [*(instrumentation.flags if instrumentation else ["-fsanitize=return"]), *_REQUIRED_FLAGS]
    with _scratch_folder() as folder:
        unit, code, library = (Path(folder, name) for name in ("kernel.cpp", "kernel.o", "kernel.so"))
        unit.write_text(with_bounds_first(source), encoding="utf-8", errors="surrogateescape")
        log = _build([*compiler, *flags, "-MD", "-c", str(unit), "-o", str(code)], code)
        headers = machine_headers.note_rule(code.with_suffix(".d"))
        survey = Survey(image := code.read_bytes())
        if survey.may_not_return():
            errors = re.sub(r"warning(?=: .*\[-Wreturn-type\])", "error", log)
            raise CompileError(errors or "a function that should return a value can reach its end")
        image, inputs = with_sections_emptied(image, survey.host_code()), [str(code)]
        if instrumentation:
            image = with_gaps_after_variables(image, instrumentation.gap_bytes)
            (folder / "hooks.o").write_bytes(instrumentation.hooks)
            inputs += [str(folder / "hooks.o"), *instrumentation.link_flags]
        code.write_bytes(image)
        entries, undefined = survey.entries(), [symbol for symbol in survey.symbols if not symbol.defined]
        (exports := folder / "exports").write_text(_EXPORTS)
        inputs += ["-Xlinker", f"--version-script={exports}"]
        if any(entry.uses_extern_shared for entry in entries.values()):
            inputs += _place_extern_shared(undefined)
        _build([*compiler, *inputs, *_LINK_FLAGS, *_libraries(undefined), "-o", str(library)], library)
        binary = library.read_bytes()
    warnings = split_variable_length_arrays(without_missing_returns(log))
    return Library(
        binary,
        entries,
        survey.unexported(),
        survey.using_volatile(),
        survey.initializes_variables(),
        *warnings,
        headers,
    )


def shared_spans(binary: bytes) -> list[tuple[int, int]]:
    """For each `__shared__` variable, and the storage of `extern` ones: its distance from the origin, and its size."""
    symbols = read_symbols(binary)
    origin = next(symbol.offset for symbol in symbols if symbol.name == _ORIGIN)
    return [(s.offset - origin, s.size) for s in symbols if is_static_shared(s) or s.name == _EXTERN_SHARED]


@contextlib.contextmanager
def _scratch_folder() -> Iterator[Path]:
    """Not a TemporaryDirectory: a child forked meanwhile would delete that when it exits."""
    folder = tempfile.mkdtemp(prefix="cubepack-")
    try:
        yield Path(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _host_options(options: Sequence[str]) -> Iterator[str]:
    """Translates options written for NVRTC. Any it does not know are left to the compiler."""
    remaining = iter(options)
    for option in remaining:
        if option.startswith(("-D", "-U", "-I")) and len(option) > 2 and option[2] not in "= ":
            yield option
            continue
        name, *attached = re.split(r"[= ]", option.strip().lstrip("-"), maxsplit=1)
        if not option.lstrip().startswith("-") or name not in _OPTIONS_WITH_VALUE:
            if name not in _GPU_SWITCHES:
                yield option
            continue
        value = attached[0].strip() if attached else next(remaining, "")
        if not value:
            raise CompileError(f"the compiler option {option} needs a value")
        if name in _PREPROCESSOR_OPTIONS:
            yield from (_PREPROCESSOR_OPTIONS[name], value)
        elif name == "std":
            yield "-std=" + re.sub(r"\+\+(98|03|0x|11|1y|14)$", "++17", value)
        elif name == "fmad":
            yield "-ffp-contract=" + {"true": "fast", "false": "off"}.get(value, value)


def _place_extern_shared(undefined: Sequence[Symbol]) -> list[str]:
    """Points every `extern __shared__` array, and dynamic_shared() with them, at the same storage."""
    arrays = [symbol.name for symbol in undefined if is_extern_shared(symbol)]
    if not arrays:
        return []
    aliases = {**dict.fromkeys(arrays, _EXTERN_SHARED), "cubepack_dynamic_shared": "cubepack_extern_shared"}
    return [f'-Wl,--defsym,"{name}"={target}' for name, target in aliases.items()]


def _libraries(undefined: Sequence[Symbol]) -> list[str]:
    """Leaves out the C++ library unless it is used: reading it takes most of the linker's time."""
    if any(s.name.startswith(("_Z", "__cxa", "__gxx", "__dyn")) and not s.thread_local for s in undefined):
        return []
    return ["-nodefaultlibs", "-Wl,--as-needed", "-lm", "-lc", "-lgcc"]


@functools.cache
def _default_flags(compiler: tuple[str, ...]) -> tuple[str, ...]:
    if "clang" in _version(compiler):
        return (*_DEFAULT_FLAGS, *_CLANG_FLAGS)
    # The default way to reach thread-local storage slows down as more libraries are loaded. Before
    # glibc 2.32, descriptors could use up the static space that other libraries need.
    glibc = tuple(int(part) for part in re.findall(r"\d+", platform.libc_ver()[1]))
    descriptors = ("-mtls-dialect=gnu2",) if platform.machine() == "x86_64" and glibc >= (2, 32) else ()
    return (*_DEFAULT_FLAGS, *_GCC_FLAGS, *descriptors)


@functools.cache
def _identity(compiler: tuple[str, ...]) -> str:
    flags = shlex.join((*compiler, *_default_flags(compiler), *_REQUIRED_FLAGS, *_LINK_FLAGS))
    return "\n".join((_version(compiler), flags, *platform.libc_ver(), platform.machine(), processor()))


@functools.cache
def _version(compiler: tuple[str, ...]) -> str:
    result = run_tool([*compiler, "--version"])
    if result.returncode != 0:
        raise BackendError(f"`{shlex.join(compiler)} --version` failed:\n{result.stdout}")
    return result.stdout.strip()


def _build(command: Sequence[str], output: Path) -> str:
    result = run_tool(command)
    diagnostics = result.stdout.replace(f"{output.parent}{os.sep}", "").strip()
    if result.returncode != 0 or not output.exists():
        raise CompileError(diagnostics or f"{command[0]} produced nothing (exit status {result.returncode})")
    return diagnostics


def run_tool(command: Sequence[str]) -> subprocess.CompletedProcess[str]:
    # A preloaded sanitizer or profiler is meant for this process, and can make the compiler fail.
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env=environment,
        )
    except OSError as error:
        raise BackendError(f"could not run the C++ compiler {command[0]}: {error}") from error
