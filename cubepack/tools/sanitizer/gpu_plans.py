"""Running a call on host arrays as a GPU would share it out, which is what a profile is about."""

from typing import Any

from ..._native.call.rehearsal import submit_to
from ..._native.launch.executable import Executable
from ...kernels.kernel import Kernel
from ...kernels.recipes import KernelVariant


class _Unloaded(Executable):
    """It can only be intercepted."""

    name = ""

    def __init__(self, variant: KernelVariant) -> None:
        self.name, self.origin = variant.name, variant.kernel


def call_as_on_a_gpu(kernel: Kernel, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Only the walks that choose their own order of elements differ by back end."""
    recipe = kernel._prepare(args, kwargs, ahead=False).snapshot()[0].recipe
    if recipe.generator.walked_types and not recipe.generator.lanes:
        prepared = kernel._prepare(args, kwargs, ahead=True)
        submit_to(prepared, _Unloaded(prepared.snapshot()[0]))
    else:
        kernel(*args, **kwargs)
