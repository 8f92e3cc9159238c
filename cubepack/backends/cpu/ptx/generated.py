"""A generated kernel on the PTX route."""

from dataclasses import replace

from ....codegen.compute_kernel import ComputeKernel, outline_of
from ....codegen.dialect import Dialect
from ...base import Artifact, Unit
from .compiler import compile_ptx

_FIRST_AFTER_OUR_HEADERS = "namespace cubepack {\nstruct alignas(8) Info {"


def gpu_source(kernel: ComputeKernel) -> str:
    """In the CUDA dialect, whichever back end its walk was planned for."""
    source = str(replace(kernel, dialect=Dialect.CUDA))
    if not outline_of(kernel).loops:
        return source
    before, marker, after = source.partition(_FIRST_AFTER_OUR_HEADERS)
    return f'{before}#include "cubepack/ptx/loops.h"\n{marker}{after}'


def compile_generated(unit: Unit, kernel: ComputeKernel) -> tuple[str, Artifact]:
    key, (binary, facts) = compile_ptx(unit._replace(source=gpu_source(kernel)), kernel.kernel_name)
    # Elements may poll or use their warp, as on a GPU. It is a block's barrier that a loop over them cannot have.
    synchronizes = facts["has_barrier"] if outline_of(kernel).loops else facts["synchronizes"]
    return key, Artifact(binary, {**facts, "synchronizes": synchronizes})
