"""Compiling so that every access calls the sanitizer, and finding the lines that such calls came from."""

import hashlib
import itertools
import re
import shutil
import tempfile
from collections.abc import Sequence

from ...codegen.headers import INCLUDE_DIR
from ...errors import BackendError
from ..base import Artifact, Unit
from ..cache import compiled
from .compiler import INCLUDE_DIRS, Instrumentation, compile_library, is_clang, run_tool, toolchain_identity
from .hooks import hooks_object
from .routes import TARGET

_PRELUDE = '#define CUBEPACK_SANITIZED 1\n#include "cubepack/cpu/sanitizer_abi.h"\n'
_HOOKS = '#include "cubepack/cpu/sanitizer_hooks.h"\n'
GAP_BYTES = 32 * 1024  # after each variable, so that a pointer that runs off one does not land in the next

_FLAGS = (
    "-gdwarf-4",
    "-g1",
    "-fsanitize=thread,alignment,shift-exponent,integer-divide-by-zero,float-cast-overflow",
    "-fno-builtin-memcpy",
    "-fno-builtin-memmove",
    "-fno-builtin-memset",
    "-w",  # the ordinary build has said it all
)
_GCC_FLAGS = (
    "-fsanitize=bounds-strict",
    "--param=tsan-distinguish-volatile=1",
    # These would add a load that the source does not make, or drop a variable that is only read or only written.
    "-fno-tree-loop-im",
    "-fno-tree-sink",
    "-fno-ssa-phiopt",
    "-fno-ipa-reference-addressable",
    "-fno-optimize-sibling-calls",
)
# Its optimizer runs before its instrumentation, and cannot be told to keep every access.
_CLANG_FLAGS = (
    "-O0",
    "-fsanitize=array-bounds",
    *("-mllvm", "-tsan-distinguish-volatile"),
    *("-mllvm", "-tsan-instrument-read-before-write"),
)
_WRAPPED = "memcpy memmove memset malloc free _Znwm _Znam _ZdlPv _ZdaPv _ZdlPvm _ZdaPvm"
_LINK_FLAGS = tuple(f"-Wl,--wrap={name}" for name in _WRAPPED.split())


def compile_instrumented(unit: Unit, optimized: bool) -> tuple[str, Artifact]:
    """If not `optimized`, each access in the source is one call, from one address."""
    flags = ("-O1" if optimized else "-O0", *_FLAGS, *(_CLANG_FLAGS if is_clang() else _GCC_FLAGS))
    unit = unit._replace(source=_PRELUDE + unit.source, reason="for the sanitizer")

    def build() -> Artifact:
        instrumentation = Instrumentation(flags, hooks_object("the sanitizer's hooks", _HOOKS), _LINK_FLAGS, GAP_BYTES)
        return Artifact(compile_library(unit.source, unit.options, unit.include_dirs, instrumentation).binary, {})

    hooks = hashlib.sha256((INCLUDE_DIR / "cubepack/cpu/sanitizer_hooks.h").read_bytes()).hexdigest()
    toolchain = "\n".join([toolchain_identity(), *flags, *_LINK_FLAGS, str(GAP_BYTES), hooks])
    return compiled(unit, TARGET, toolchain, INCLUDE_DIRS, build)


def frames_at(binary: bytes, offsets: Sequence[int]) -> list[list[tuple[str, int]]]:
    """For each place in a library, its file and line, and then those of the calls that were inlined there."""
    if not offsets:
        return []
    tool = shutil.which("addr2line") or shutil.which("llvm-addr2line")
    if not tool:
        raise BackendError("the sanitizer needs addr2line to name a line: install binutils")
    with tempfile.NamedTemporaryFile(prefix="cubepack-", suffix=".so") as file:
        file.write(binary)
        file.flush()
        listing = run_tool([tool, "--addresses", "--inlines", "-e", file.name, *map(hex, offsets)]).stdout
    _, *places = re.split(r"(?m)^0x[0-9a-f]+$", listing)
    frames = [
        [(file, int(line)) for file, line in re.findall(r"(?m)^(.*):(\d+)(?: \(.*\))?$", each)] for each in places
    ]
    return list(itertools.islice(itertools.chain(frames, itertools.repeat([])), len(offsets)))
