"""From a ComputeKernel to compiled or loaded code, on any back end."""

import math
import operator
import re
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple, SupportsIndex

from .._native.launch.executable import Executable
from ..codegen.compute_kernel import ComputeKernel, launch_bound_of, outline_of
from ..codegen.dialect import Dialect
from ..codegen.text import split_capital_macros
from ..errors import CompileError
from ..lazy_imports import imported
from . import HOST, backend_for
from .base import Backend, RawProgram, Unit, Written
from .cuda import usage
from .diagnostics import BARRIER_ADVICE
from .limits import DEFAULT_BLOCK, H100_SHARED_BYTES, check_shared_memory

_STANDALONE = "compute kernel"
standalone: weakref.WeakSet[Executable] = weakref.WeakSet()  # those that are no variant of a decorated kernel

# By binary, since a Compiled stays three fields to those who unpack it, and in its pickles.
_facts: dict[bytes, dict[str, Any]] = {}


class ExistingKernel(NamedTuple):
    """Stands in a `Compiled` for the ComputeKernel, which a raw kernel or a `Global` lacks."""

    kernel_name: str  # its symbol
    facts: dict[str, Any]
    cube_dim: tuple[int, ...] = (DEFAULT_BLOCK,)
    shared_bytes: int = 0

    def shared_memory_size(self) -> int:
        return self.shared_bytes


class Compiled(NamedTuple):
    """One variant's code. `binary` is a cubin, or for the CPU, which has no `ptx`, a shared library.

    Its figures need no GPU: `k.compile("sm_90", x, out).registers`.
    """

    kernel: ComputeKernel | ExistingKernel
    binary: bytes
    ptx: str | None

    def __repr__(self) -> str:
        target = "the CPU" if self.ptx is None else _target_in(self.ptx)
        return f"<cubepack.Compiled {self.kernel.kernel_name} for {target}, {len(self.binary):,} bytes>"

    @property
    def registers(self) -> int | None:
        """Of each thread. None on the CPU."""
        return None if self.ptx is None else _usage_of(self).registers

    @property
    def spill_bytes(self) -> int | None:
        """Of the stores by which a thread moves registers to local memory. None on the CPU."""
        return None if self.ptx is None else _usage_of(self).spill_bytes

    @property
    def shared_bytes(self) -> int:
        """Of each block: its `__shared__` variables, and its `shared=` arrays at the sizes of the compiled call."""
        static = _facts_of(self)["static_shared_bytes"] if self.ptx is None else _usage_of(self).static_shared_bytes
        return int(static) + self.kernel.shared_memory_size()

    @property
    def log(self) -> str:
        """The compiler's warnings, and for a GPU the assembler's report."""
        log, report = (str(_facts_of(self).get(part, "")) for part in ("log", "report"))
        return log if log.endswith(report) else f"{log}\n{report}".strip()

    def occupancy(self, block: SupportsIndex | Sequence[SupportsIndex] | None = None) -> float | None:
        """The fraction of a multiprocessor's warps that blocks of this size fill, as in `occupancy((16, 16))`.

        The block is by default the compiled call's. One that cannot launch gives 0.0, and the CPU gives None.
        """
        given = tuple(self.kernel.cube_dim) if block is None else block
        extents = [operator.index(each) for each in (given if isinstance(given, Sequence) else [given])]
        if not 1 <= len(extents) <= 3 or min(extents) < 1:
            raise ValueError(f"{self.kernel.kernel_name}(): block is {block}, but must be one to three positive sizes")
        if self.ptx is None:
            return None
        threads = math.prod(extents)
        if threads > (usage.launch_bound_in(self.ptx, self.kernel.kernel_name) or threads):
            return 0.0
        capability = int(_target_in(self.ptx).strip("sm_af"))
        return usage.occupancy(capability, threads, _usage_of(self).registers, self.shared_bytes)


def _usage_of(compiled: Compiled) -> usage.Usage:
    return usage.usage_in(_facts_of(compiled)["report"], compiled.kernel.kernel_name)


def _facts_of(compiled: Compiled) -> dict[str, Any]:
    kernel, binary, ptx = compiled
    if isinstance(kernel, ExistingKernel):
        return kernel.facts
    if binary not in _facts:  # it was pickled in another process
        unit = unit_of(kernel, kernel.kernel_name, "for its figures")
        _facts[binary] = backend_for(HOST if ptx is None else _target_in(ptx)).compile(unit).facts
    return _facts[binary]


def _target_in(ptx: str) -> str:
    if named := re.search(r"(?m)^\.target (sm_\w+)", ptx):
        return named[1]
    raise ValueError("this PTX names no architecture")


def compile_kernel(backend: Backend, kernel: ComputeKernel, unit: Unit) -> Compiled:
    artifact = backend.compile(unit)
    _refuse_barrier(kernel, unit.name, artifact.facts["synchronizes"])
    _facts[artifact.binary] = artifact.facts
    return Compiled(kernel, artifact.binary, artifact.facts.get("ptx"))


def compiled_in(program: RawProgram, name: str, **launch: Any) -> Compiled:
    (binary, facts), symbol = program.code(name)
    return Compiled(ExistingKernel(symbol, facts, **launch), binary, facts.get("ptx"))


def load_kernel(backend: Backend, kernel: ComputeKernel, unit: Unit) -> Executable:
    outline = outline_of(kernel)
    watched = [buffer.name for buffer in outline.buffers] if kernel.body.checked else None
    executable = backend.load(unit, kernel.kernel_name, outline.parameter_sizes, watched)
    executable.origin = kernel
    _refuse_barrier(kernel, unit.name, executable.synchronizes)
    if unit.part[0] == _STANDALONE:
        standalone.add(executable)
    return executable


def unit_of(kernel: ComputeKernel, name: str, reason: str) -> Unit:
    """Of a ComputeKernel that stands alone. A variant puts its definition in place of `written` and `part`."""
    # No device has this much, and the compiler would refuse the array's type before the device could.
    if (size := max([kernel.shared_memory_size(), *(each.row_bytes for each in kernel.body.shared)])) >> 31:
        check_shared_memory(name, size, 0, H100_SHARED_BYTES)

    def written() -> Written:
        return Written(*imported("cubepack.codegen.written").written_compute_kernel(kernel))

    bound = launch_bound_of(kernel) if kernel.dialect is Dialect.CUDA else None
    options = split_capital_macros(kernel.options)[1]
    return Unit(
        name,
        str(kernel),
        options,
        kernel.include_dirs,
        reason,
        written=written,
        part=(_STANDALONE, bound),
        kernel=kernel,
    )


def _refuse_barrier(kernel: ComputeKernel, name: str, synchronizes: bool) -> None:
    if synchronizes and (outline := outline_of(kernel)).loops:
        file, line = outline.origin
        raise CompileError(f"{file}:{line}: {name}() {BARRIER_ADVICE}")
