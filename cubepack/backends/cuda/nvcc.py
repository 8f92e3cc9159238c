"""Compiling with the real nvcc, for a source with host code that NVRTC refuses. Only the device code is kept."""

import contextlib
import functools
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...codegen.headers import INCLUDE_DIR
from ...codegen.raw_kernels import with_those_that_compile
from ...codegen.raw_parameters import HEADER, describing
from ...codegen.raw_source import RawSource
from ...errors import BackendError, CompileError
from ..base import Artifact, Unit
from ..cache import compiled, machine_headers
from .nvcc_options import NvccOptions, torch_identity
from .usage import split_report

NOT_FOUND = "nvcc, which may take what NVRTC refused, was not found; `pip install 'cubepack[nvcc13]'` needs no GPU"
_SYMBOL = r"(?m)^.*\bcubepack_symbol_(\d+) = ([\w$]+);\n"
_QUIET_SECONDS, _SECONDS_BETWEEN_LINES = 5, 30


def find_nvcc() -> str | None:
    """The wheel's, or else a toolkit's."""
    folders = [os.path.join(site, "nvidia", "cu13", "bin") for site in sys.path]
    folders += [os.path.join(os.environ[name], "bin") for name in ("CUDA_PATH", "CUDA_HOME") if os.environ.get(name)]
    return shutil.which("nvcc", path=os.pathsep.join([*folders, *os.get_exec_path(), "/usr/local/cuda/bin"]))


def identity(unit: Unit) -> object:
    """What a cache's key needs besides, if the unit may go to nvcc."""
    assert unit.raw
    flags = [os.environ.get(f"NVCC_{place}_FLAGS") for place in ("PREPEND", "APPEND")]
    return (nvcc := find_nvcc()) and (_version(nvcc), unit.raw.options, flags, torch_identity())


def compile_to_ptx(unit: Unit, target: str, debug: bool = False) -> Artifact:
    """For a target such as "compute_90". It is cached apart, since a GPU, the CPU and the sanitizer all start here."""
    source, names = unit.raw, unit.facts.get("described")
    assert source
    if target == "compute_90" and re.search(r"\b(sm|compute)_90a", " ".join(source.options)):
        target = "compute_90a"
    if names:
        return _compile_to_ptx(unit, source, target, debug, names)
    # The caller has no use for descriptions, but with the usual ones the cache has this already.
    return with_those_that_compile(source, functools.partial(_compile_to_ptx, unit, source, target, debug))


def _compile_to_ptx(unit: Unit, source: RawSource, target: str, debug: bool, names: Sequence[str]) -> Artifact:
    nvcc = str(find_nvcc())
    lines = zip(describing(names).splitlines(), names, strict=True)
    # Taking a kernel's address instantiates it, and shows its symbol.
    ending = "".join(
        f"{line} __device__ auto cubepack_symbol_{number} = ::cubepack::raw::kernel_among(&{name});\n"
        for number, (line, name) in enumerate(lines)
    )
    text = source.text(HEADER, ending, implicit=False)
    own = Unit(unit.name, text, source.plain_options, reason="with nvcc", raw=source)

    def build() -> Artifact:
        with _scratch(source) as (folder, options):
            (folder / "input.cu").write_bytes(os.fsencode(options.directives + own.source))
            level = "-G" if debug else "-lineinfo"
            command = [nvcc, "-ptx", f"-arch={target}", level, "-MD", "-MF", "input.d", *options.arguments, "input.cu"]
            log = _run(unit.name, command, folder)
            machine_headers.note_rule(folder / "input.d")
            ptx = options.restored((folder / "input.ptx").read_text(errors="replace"))
        symbols = {names[int(number)]: symbol for number, symbol in re.findall(_SYMBOL, ptx)}
        return Artifact(b"", {"ptx": re.sub(_SYMBOL, "", ptx), "symbols": symbols, "log": options.restored(log)})

    artifact = compiled(own, target, repr([identity(unit), debug]), [INCLUDE_DIR], build)[1]
    by_name = artifact.facts["symbols"]
    symbols = {each: by_name[name] for each in source.name_expressions if (name := each.strip().lstrip("&")) in by_name}
    return Artifact(b"", {**artifact.facts, "symbols": symbols})


def compile_to_cubin(unit: Unit, target: str) -> Artifact:
    facts = compile_to_ptx(unit, target.replace("sm_", "compute_")).facts
    target = re.findall(r"(?m)^\.target (sm_\w+)", facts["ptx"])[0]
    assert unit.raw
    with _scratch(unit.raw) as (folder, options):
        (folder / "input.ptx").write_text(facts["ptx"])
        command = [str(find_nvcc()), "-cubin", f"-arch={target}", "-Xptxas=-v", *options.arguments, "input.ptx"]
        log, report = split_report(_run(unit.name, command, folder))
        facts = {**facts, "log": f"{facts['log']}\n{log}".strip(), "report": report, "synchronizes": True}
        return Artifact((folder / "input.cubin").read_bytes(), facts)


@contextlib.contextmanager
def _scratch(source: RawSource) -> Iterator[tuple[Path, NvccOptions]]:
    with tempfile.TemporaryDirectory(prefix="cubepack-") as name:
        folder = Path(name).resolve()
        options = NvccOptions(source, folder)
        try:
            yield folder, options
        except CompileError as error:
            raise CompileError(options.restored(str(error))) from None


@functools.cache
def _version(nvcc: str) -> str:
    return _run("nvcc", [nvcc, "--version"], Path.cwd())


def _run(name: str, command: Sequence[str], folder: Path) -> str:
    # A preloaded sanitizer or profiler is meant for this process. nvcc's own files go where their path needs no quotes.
    environment = {variable: value for variable, value in os.environ.items() if variable != "LD_PRELOAD"}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    try:
        process = subprocess.Popen(command, cwd=folder, env={**environment, "TMPDIR": "."}, **pipes)  # type: ignore[call-overload]
    except OSError as error:
        raise BackendError(f"could not run {command[0]}: {error}") from error
    with process:
        started, wait = time.monotonic(), _QUIET_SECONDS
        while True:
            try:
                log: str = process.communicate(timeout=wait)[0].decode(errors="replace").strip()
                break
            except subprocess.TimeoutExpired:
                seconds, wait = time.monotonic() - started, _SECONDS_BETWEEN_LINES
                print(f"cubepack: nvcc has been compiling {name}() for {seconds:.0f} s; it is cached", file=sys.stderr)
    if process.returncode:
        raise CompileError(log or f"nvcc failed with status {process.returncode}")
    return log
