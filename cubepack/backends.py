"""From a ComputeKernel to loaded code, on either back end. Each is imported when it is first needed."""

import os
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from ._native.executable import Executable
from ._native.info import AddressType
from ._native.launcher import Program, set_program_maker
from .codegen.compute_kernel import ComputeKernel
from .codegen.dialect import Dialect
from .codegen.text import split_capital_macros
from .errors import CompileError
from .limits import H100_SHARED_BYTES, check_shared_memory

if TYPE_CHECKING:
    from .cache import Unit

HOST = -1

# If another thread were halfway through this import, the child would wait for it for ever.
os.register_at_fork(before=lambda: import_module(".cpu.backend", __package__))


class Compiled(NamedTuple):
    """One variant's code. `binary` is a cubin, or for the CPU, which has no `ptx`, a shared library."""

    kernel: ComputeKernel
    binary: bytes
    ptx: str | None


def _unit(kernel: ComputeKernel, name: str, reason: str) -> "Unit":
    from .cache import Unit

    # No device has this much, and the compiler would refuse the array's type before the device could.
    if (size := max([kernel.shared_memory_size(), *(each.row_bytes for each in kernel.body.shared)])) >> 31:
        check_shared_memory(name, size, 0, H100_SHARED_BYTES)
    return Unit(name, str(kernel), split_capital_macros(kernel.options)[1], kernel.include_dirs, reason)


def _refuse_barrier(kernel: ComputeKernel, name: str, synchronizes: bool) -> None:
    scaffold = kernel.body._scaffold
    if synchronizes and scaffold and scaffold.loop:
        file, line = scaffold.code_origin
        raise CompileError(
            f"{file}:{line}: {name}() reaches a barrier or a warp operation, but runs once for each element; "
            "give it grid= and block= instead"
        )


def compile_kernel(kernel: ComputeKernel, name: str, arch: str | None, device: int, reason: str) -> Compiled:
    """For `arch` if given, and else for `device`. Loads nothing."""
    if kernel.dialect is Dialect.CPU:
        from .cpu.backend import compile_for_cpu

        _, artifact = compile_for_cpu(_unit(kernel, name, reason))
    else:
        from .cuda.device import device_numbered
        from .cuda.nvrtc import compile_for_cuda

        _, artifact = compile_for_cuda(_unit(kernel, name, reason), arch or device_numbered(device).arch)
    _refuse_barrier(kernel, name, artifact.facts["synchronizes"])
    return Compiled(kernel, artifact.binary, artifact.facts.get("ptx"))


def load_kernel(kernel: ComputeKernel, name: str, device: int, reason: str) -> Executable:
    executable: Executable
    if kernel.dialect is Dialect.CPU:
        from .cpu.backend import load_on_cpu

        library = load_on_cpu(_unit(kernel, name, reason))
        facts, fault_watch, executable = (
            library.facts,
            library.fault_watch,
            library.executable(name, "cubepack_entry"),
        )
    else:
        from .cuda.backend import load_on_device

        module = load_on_device(_unit(kernel, name, reason), device)
        facts, fault_watch = module.facts, module.fault_watch
        executable = module.executable(name, kernel.kernel_name, parameter_sizes(kernel))
    _refuse_barrier(kernel, name, facts["synchronizes"])
    if kernel.body.checked:
        executable.watch = fault_watch(name, [buffer.name for buffer in kernel._buffers()])
    return executable


def parameter_sizes(kernel: ComputeKernel) -> Sequence[int]:
    buffers = kernel._buffers()
    word = 8 if kernel.info.address_type is AddressType.U64 else 4
    info = kernel.info.dynamic_meta_offset + 2 * word * sum(buffer.binding.rank or 0 for buffer in buffers)
    return [8] * len(buffers) + [info] * bool(info)


class _Program(Program):
    def __init__(self, kernel: ComputeKernel) -> None:
        bindings = [
            (
                name,
                each.item,
                each.rank,
                each.row_alignment,
                "Out" if each.exclusive else "InOut" if written else "In",
            )
            for each, name, written in kernel._buffers()
        ]
        shared, on_cpu = kernel.shared_memory_size(), kernel.dialect is Dialect.CPU
        size = sum(parameter_sizes(kernel))
        super().__init__(kernel.kernel_name, kernel.info, bindings, tuple(kernel.cube_dim), shared, size, on_cpu)
        self.kernel = kernel

    def build(self, device: int | None) -> Executable:
        if device is None and self.kernel.dialect is Dialect.CUDA:
            from .cuda.device import current_device

            device = current_device()
        return load_kernel(self.kernel, self.kernel.kernel_name, HOST if device is None else device, "first launch")


def _attach_program(kernel: object) -> Program:
    if not isinstance(kernel, ComputeKernel):
        raise TypeError(f"launch() takes a ComputeKernel, not {type(kernel).__name__}")
    program = vars(kernel)["_program"] = _Program(kernel)
    return program


set_program_maker(_attach_program)
