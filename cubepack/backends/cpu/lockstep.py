"""Compiling a kernel that uses `volatile` so that the lanes of a warp keep in step there, as they do on a GPU.

Threads otherwise run one after another until they wait, which gives warp code that counts on lockstep a wrong result.
The compiler is made to call include/cubepack/cpu/lockstep_hooks.h at each volatile access.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...codegen.headers import INCLUDE_DIR
from ..cache.includes import code_with_headers
from .compiler import Instrumentation, Library, compile_library, is_clang, processor_options
from .hooks import hooks_object

_HOOKS = '#define CUBEPACK_LOCKSTEP_HOOKS\n#include "cubepack/cpu/lockstep.h"\n'
_LOOPS_OVER_ELEMENTS = "\nCUBEPACK_EXPORT_RANGES("  # such a kernel has no warps
_MAY_BE_VOLATILE = r"(?<!asm )\b_*volatile_*\b"  # the compiler then says whether a kernel reaches such an access
_STANDARD_LIBRARY = r"/include/(.+-linux-gnu/)?(c\+\+|bits|sys)/"

_FLAGS = ("-DCUBEPACK_LOCKSTEP", "-fsanitize=thread", "-w")
# These keep basic blocks in the order of the source, by which the hooks tell which lane is behind.
_GCC_FLAGS = (
    "-Og",
    "-fno-reorder-blocks",
    "-fno-thread-jumps",
    "-fsanitize-coverage=trace-pc",
    "--param=tsan-distinguish-volatile=1",
)
_CLANG_FLAGS = (
    "-O0",
    "-fsanitize-coverage=trace-pc,bb,no-prune",
    *("-mllvm", "-tsan-distinguish-volatile"),
    *("-mllvm", "-tsan-instrument-read-before-write"),
)


def compile_in_step(
    source: str, options: Sequence[str], include_dirs: Sequence[str], keeps_variables: bool = False
) -> Library:
    """As `compile_library`. A module may come without the entries that need lockstep, which are then built alone."""
    plain = compile_library(source, options, include_dirs, keeps_variables=keeps_variables)
    if _LOOPS_OVER_ELEMENTS in source or not _may_use_volatile(source, options, include_dirs, plain.headers):
        return plain
    flags = (*_FLAGS, *(_CLANG_FLAGS if is_clang() else _GCC_FLAGS))
    hooks = hooks_object("the lockstep hooks", _HOOKS, processor_options(options))
    instrumentation = Instrumentation(flags, hooks, (), 0)
    stepped = compile_library(source, options, include_dirs, instrumentation, keeps_variables)
    needy = stepped.using_volatile
    # That code is several times slower, so the other kernels are spared it unless they must share variables.
    if needy != plain.entries.keys() and not any(plain.entries[name].uses_variables for name in needy):
        return replace(plain, entries={name: entry for name, entry in plain.entries.items() if name not in needy})
    entries = {
        name: entry._replace(synchronizes=entry.synchronizes or name in needy) for name, entry in plain.entries.items()
    }
    return replace(plain, binary=stepped.binary, entries=entries) if needy else plain


def _may_use_volatile(source: str, options: Sequence[str], include_dirs: Sequence[str], read: Sequence[str]) -> bool:
    theirs = [path for path in read if not (path.startswith(f"{INCLUDE_DIR}/") or re.search(_STANDARD_LIBRARY, path))]
    texts = [code_with_headers(source, options, include_dirs), *(Path(each).read_text("latin-1") for each in theirs)]
    return any(re.search(_MAY_BE_VOLATILE, text) for text in texts)
