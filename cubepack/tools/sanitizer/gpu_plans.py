"""Running a call on host arrays as a GPU would share it out, which is what a profile is about."""

from typing import Any

from ..._native.call.dispatch import Dispatcher
from ..._native.call.rehearsal import submit_to
from ..._native.launch.executable import Executable
from ...kernels.interface import Handle
from ...kernels.recipes import KernelVariant


class _Unloaded(Executable):
    """Stands for a GPU's variant that is never compiled, so it can only be intercepted."""

    name = ""

    def __init__(self, variant: KernelVariant) -> None:
        self.name, self.origin = variant.name, variant.kernel


def call_as_on_a_gpu(kernel: Dispatcher, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Only the walks that choose their own order of elements differ by back end."""
    recipe = Handle(kernel).prepare(args, kwargs).snapshot()[0].recipe
    if recipe.generator.walked_types and not recipe.generator.lanes:
        prepared = Handle(kernel).prepare(args, kwargs, ahead=True)
        submit_to(prepared, _Unloaded(prepared.snapshot()[0]))
    else:
        kernel(*args, **kwargs)
