"""What a case is made of. Its inputs are seeded by its name. A masked element of a reference is unspecified."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import ml_dtypes
import numpy as np

BF16, E4M3, E5M2 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
TYPES = {
    "u8": np.uint8,
    "s8": np.int8,
    "u16": np.uint16,
    "u32": np.uint32,
    "s32": np.int32,
    "u64": np.uint64,
    "e4m3": E4M3,
    "f16": np.float16,
    "bf16": BF16,
    "f32": np.float32,
    "f32_ftz": np.float32,
    "tf32": np.float32,
    "f64": np.float64,
}
WORD = 0xFFFFFFFF
SPARE = 1024 + 64  # dynamic shared bytes for aligned_shared() and the barriers


@dataclass
class Out:
    """An array that is compared after the launch, under its argument's name."""

    initial: np.ndarray


@dataclass
class TensorMap:
    """The arguments of cuTensorMapEncodeTiled, innermost dimension first."""

    tensor: np.ndarray | Out
    dtype: str
    dims: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes, from the second dimension on
    box: tuple[int, ...]
    steps: tuple[int, ...] = (1,) * 6  # elementStrides
    swizzle: int = 0  # the span in bytes
    l2_promotion: int = 0
    nan_fill: bool = False
    in_memory: bool = False  # passed as a pointer to global memory, not by value


@dataclass
class Case:
    name: str
    file: str
    kernel: str
    args: dict[str, int | np.ndarray | Out | TensorMap]  # in order
    reference: Callable[[], dict[str, np.ndarray]] | None = None
    tolerance: float = 0.0  # absolute
    grid: tuple[int, int, int] = (1, 1, 1)
    block: tuple[int, int, int] = (32, 1, 1)
    cluster: tuple[int, int, int] | None = None
    shared: int = 0  # dynamic bytes
    cooperative: bool = False


class Random:
    def __init__(self, name: str):
        self.state = np.random.RandomState(zlib.crc32(name.encode()))

    def integers(self, low, high, shape, dtype=np.int64):
        """From low to high, both included."""
        return self.state.randint(low, high + 1, shape, np.int64).astype(dtype)

    def choice(self, values, shape):
        return np.asarray(values)[self.integers(0, len(values) - 1, shape)]

    def bits(self, shape, dtype):
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        return self.integers(0, 255, size, np.uint8).view(dtype).reshape(shape)

    def uniform(self, shape):
        """Between -1 and 1."""
        return self.integers(-(2**30), 2**30, shape) / 2**30

    def spread(self, low, high, shape):
        """Either sign, a full significand, and an exponent from low to high."""
        significand = self.choice([-1, 1], shape) * self.integers(2**23, 2**24 - 1, shape) / 2**23
        return np.ldexp(significand, self.integers(low, high, shape, np.int32))


def cast(values, dtype):
    return np.asarray(values).astype(np.float32).astype(dtype)


def marked(shape, dtype):
    """Filled with the byte that block_fill() writes."""
    return np.full(int(np.prod(shape)) * np.dtype(dtype).itemsize, 0xCD, np.uint8).view(dtype).reshape(shape)


def out(shape, dtype):
    return Out(marked(shape, dtype))


def make(name, kernel, args, reference=None, **launch):
    """The name's first part is the file. The reference is a function, or the arrays themselves."""
    function = reference.copy if isinstance(reference, dict) else reference
    return Case(name, name.split(".")[0] + ".cu", kernel, args, function, **launch)


def swizzle(address, span):
    """Where a byte of shared memory goes: its 16-byte chunk's index is XORed with its 128-byte line's."""
    return address ^ (address >> 7 & span // 16 - 1) << 4 if span else address
