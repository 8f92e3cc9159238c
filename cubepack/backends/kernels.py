"""From a ComputeKernel to compiled or loaded code, on any back end."""

from typing import NamedTuple

from .._native.launch.executable import Executable
from ..codegen.compute_kernel import ComputeKernel
from ..codegen.text import split_capital_macros
from ..errors import CompileError
from .base import Backend, Unit
from .diagnostics import BARRIER_ADVICE
from .limits import H100_SHARED_BYTES, check_shared_memory


class Compiled(NamedTuple):
    """One variant's code. `binary` is a cubin, or for the CPU, which has no `ptx`, a shared library."""

    kernel: ComputeKernel
    binary: bytes
    ptx: str | None


def compile_kernel(backend: Backend, kernel: ComputeKernel, name: str, reason: str) -> Compiled:
    artifact = backend.compile(_unit(kernel, name, reason))
    _refuse_barrier(kernel, name, artifact.facts["synchronizes"])
    return Compiled(kernel, artifact.binary, artifact.facts.get("ptx"))


def load_kernel(backend: Backend, kernel: ComputeKernel, name: str, reason: str) -> Executable:
    watched = [buffer.name for buffer in kernel._buffers()] if kernel.body.checked else None
    executable = backend.load(_unit(kernel, name, reason), kernel.kernel_name, kernel._parameter_sizes(), watched)
    _refuse_barrier(kernel, name, executable.synchronizes)
    return executable


def _unit(kernel: ComputeKernel, name: str, reason: str) -> Unit:
    # No device has this much, and the compiler would refuse the array's type before the device could.
    if (size := max([kernel.shared_memory_size(), *(each.row_bytes for each in kernel.body.shared)])) >> 31:
        check_shared_memory(name, size, 0, H100_SHARED_BYTES)
    return Unit(name, str(kernel), split_capital_macros(kernel.options)[1], kernel.include_dirs, reason)


def _refuse_barrier(kernel: ComputeKernel, name: str, synchronizes: bool) -> None:
    scaffold = kernel.body._scaffold
    if synchronizes and scaffold and scaffold.loop:
        file, line = scaffold.code_origin
        raise CompileError(f"{file}:{line}: {name}() {BARRIER_ADVICE}")
