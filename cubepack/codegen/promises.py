"""What a kernel's own call path proves about each launch, and so may tell the compiler.

A promise is a macro among the options, never part of the source. The source alone holds for any launch, and
so does a ComputeKernel that has been through `without_promises`.
"""

from collections.abc import Sequence
from dataclasses import replace

from .compute_kernel import ComputeKernel
from .stores import writes_only_outputs

ONE_AXIS = "-Dcubepack_one_axis"  # the grid and the block have only an x axis
# No output overlaps an input. The value has a bit for each parameter that is an output.
CONSTANT_INPUTS = "-Dcubepack_constant_inputs="


def without_promises(kernel: ComputeKernel) -> ComputeKernel:
    """For a caller who chooses the grid and the arguments."""
    options = tuple(option for option in kernel.options if not option.startswith((ONE_AXIS, CONSTANT_INPUTS)))
    return kernel if options == kernel.options else replace(kernel, options=options)


def without_broken_promise(options: Sequence[str], ptx: str) -> list[str]:
    """Code can cast const away and write to an input. Then it must be compiled again, with the options that remain."""
    return [
        option
        for option in options
        if not option.startswith(CONSTANT_INPUTS) or writes_only_outputs(ptx, int(option.partition("=")[2], 16))
    ]
