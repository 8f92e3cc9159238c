"""The spellings that differ between back ends."""

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple


class Dialect(Enum):
    """Whether a ComputeKernel is written for a GPU or for the CPU: `dialect=Dialect.CPU`."""

    CUDA = "cuda"
    CPU = "cpu"


class Spellings(NamedTuple):
    prologue: str
    includes: Mapping[str, str]  # the header that each feature needs
    info_parameter: str
    input_qualifier: str  # defines CUBEPACK_INPUT, which qualifies each input's pointer
    dynamic_shared: str  # a statement that declares `cubepack_shared`
    block_range: tuple[str, ...]  # leading parameters of a kernel that loops by itself
    export_threads: str
    export_loop: str


SPELLINGS = {
    Dialect.CUDA: Spellings(
        prologue="#define CUBEPACK_EXPORTED",
        includes={
            "f16": "<cuda_fp16.h>",
            "bf16": "<cuda_bf16.h>",
            "float8": "<cuda_fp8.h>",
            "wmma": "<mma.h>",
            "loops": '"cubepack/cuda/loops.h"',
        },
        info_parameter="const __grid_constant__ cubepack::Info cubepack_info",
        input_qualifier=(  # see promises.py
            "#ifdef cubepack_constant_inputs\n#define CUBEPACK_INPUT __restrict__\n"
            "#else\n#define CUBEPACK_INPUT\n#endif"
        ),
        dynamic_shared="extern __shared__ __align__({alignment}) unsigned char cubepack_shared[];",
        block_range=(),
        export_threads="",
        export_loop="",
    ),
    Dialect.CPU: Spellings(
        prologue=(
            '#include "cubepack/cpu/builtins.h"\n#define CUBEPACK_EXPORTED __attribute__((visibility("default")))'
        ),
        includes={
            "f16": '"cubepack/cpu/half.h"',
            "bf16": '"cubepack/cpu/bfloat16.h"',
            "float8": '"cubepack/cpu/float8.h"',
            "wmma": '"cubepack/cpu/wmma.h"',
            "loops": '"cubepack/cpu/loops.h"',
        },
        # By value: the compiler then knows that no store in the kernel changes it.
        info_parameter="const cubepack::Info cubepack_info",
        input_qualifier="#define CUBEPACK_INPUT",
        dynamic_shared="unsigned char* const cubepack_shared = cubepack::cpu::dynamic_shared();",
        block_range=("cubepack_first_block", "cubepack_last_block"),
        export_threads="CUBEPACK_EXPORT_THREADS(cubepack_entry, cubepack_kernel::{name})",
        export_loop="CUBEPACK_EXPORT_RANGES(cubepack_entry, cubepack_kernel::{name})",
    ),
}
