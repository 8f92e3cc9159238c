"""The cold half of what `KernelLauncher.launch` keeps for a ComputeKernel."""

from .._native.call.launcher import LaunchTarget, set_target_maker
from .._native.launch.executable import Executable
from ..backends import backend_for, default_device
from ..backends.kernels import load_kernel, unit_of
from ..codegen.compute_kernel import ComputeKernel, outline_of
from ..codegen.parts import Binding
from ..codegen.promises import without_promises


class _Target(LaunchTarget):
    def __init__(self, kernel: ComputeKernel) -> None:
        outline = outline_of(kernel)
        bindings = [
            (name, each.item, each.rank, each.row_alignment, _access(each, written), each.tensor_map)
            for each, name, written in outline.buffers
        ]
        block, size = tuple(kernel.cube_dim), sum(outline.parameter_sizes)
        super().__init__(kernel.kernel_name, kernel.info, bindings, block, kernel.shared_memory_size(), size)
        self.kernel = kernel

    def check_device(self, device: int, described: str) -> None:
        name, dialect = self.kernel.kernel_name, self.kernel.dialect
        if backend_for(device).dialect is not dialect:
            raise ValueError(f"{name}() is in the {dialect.name} dialect, but its arrays are on {described}")

    def build(self, device: int | None) -> Executable:
        backend = backend_for(default_device(self.kernel.dialect) if device is None else device)
        return load_kernel(backend, self.kernel, unit_of(self.kernel, self.kernel.kernel_name, "first launch"))


def _access(binding: Binding, written: bool) -> str:
    return "Out" if binding.exclusive else "InOut" if written else "In"


def _attach_target(kernel: object) -> LaunchTarget:
    if not isinstance(kernel, ComputeKernel):
        raise TypeError(f"launch() takes a ComputeKernel, not {type(kernel).__name__}")
    target = vars(kernel)["_target"] = _Target(without_promises(kernel))
    return target


set_target_maker(_attach_target)
