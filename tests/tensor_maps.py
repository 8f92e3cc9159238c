"""Seeing the tensor maps that a kernel is given, on any back end."""

import math
import struct
from typing import Annotated, NamedTuple

import numpy as np

from cubepack import Const, In, Out, RawKernel, TensorMap, kernel, u64
from cubepack.symbols import K, M, N, T

from .recorder import decoded_map

TYPES = ["u8", "u16", "u32", "i32", "u64", "i64", "f16", "f32", "f64", "bf16"]  # CUtensorMapDataType

COPY_MAP = "if (UNIT_POS < 16) words(UNIT_POS) = reinterpret_cast<const u64*>(a.map())[UNIT_POS];"

RAW_SOURCE = """
#include <cuda.h>
extern "C" __global__ void show(const __grid_constant__ CUtensorMap map, unsigned long long* words) {
    words[threadIdx.x] = map.opaque[threadIdx.x];
}"""
raw_show = RawKernel(RAW_SOURCE, "show")


@kernel(grid="min(M, 1)", block=16)
def show(
    a: Annotated[In[T, M, N], TensorMap(box=("ROWS", 16), swizzle=64)], words: Out[u64, K], ROWS: Const[int] = 8
) -> str:
    return COPY_MAP


class Seen(NamedTuple):
    """A map in its array's terms: axes in NumPy's order, and sizes in bytes."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # but the last
    box: tuple[int, ...]
    steps: tuple[int, ...]
    type: str
    swizzle: int = 0
    interleave: int = 0
    l2_promotion: int = 0
    nan_fill: bool = False


def seen_by_cpu(words):
    """As include/cubepack/tensor_map_abi.h lays it out."""
    tag, address, *fields = struct.unpack("8s11Q5H12B10x", bytes(words))
    assert tag == b"cubemap1"
    rank, kind, interleave, swizzle, fill, _, promotion = fields[20:]
    shape, strides, box, steps = (tuple(fields[start : start + rank][::-1]) for start in (0, 5, 10, 15))
    promotion = promotion and 32 << promotion
    return Seen(address, shape, strides[:-1], box, steps, TYPES[kind], swizzle, interleave, promotion, bool(fill))


def seen_by_recorder(parameter):
    address, *rows, kind, interleave, swizzle, promotion, fill, _ = decoded_map(bytes(parameter))
    sizes = swizzle and 16 << swizzle, 16 * interleave, promotion and 32 << promotion
    return Seen(address, *(row[::-1] for row in rows), TYPES[kind], *sizes, bool(fill))


def address_of(array):
    return array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr


def shown(array, rows=8):
    """What `show` should be given."""
    element = {"float32": "f32", "float16": "f16"}[array.dtype.name]
    return Seen(address_of(array), array.shape, array.strides[:1], (rows, 16), (1, 1), element, swizzle=64)


def aligned_zeros(shape, dtype, offset=0):
    """That start `offset` bytes past a multiple of 256."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 256 + offset, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % 256 + offset)
