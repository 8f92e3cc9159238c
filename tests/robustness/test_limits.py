"""Each limit: the most that is allowed passes, and anything more is refused by name in little memory."""

import resource
from pathlib import Path
from typing import Literal

import numpy as np
import pytest

from cubepack import AddressType, Const, In, InfoBuilder, Kernel, KernelLauncher, Out, f32, i8, u8

from ..producers import DLPackArray

HUGE = 2**62
U32 = AddressType.U32
OUT = np.zeros(1, u8)


@pytest.fixture(autouse=True)
def memory_cap():
    """A gigabyte of address space more than the process has, which leaves room to load a compiler."""
    limits = resource.getrlimit(resource.RLIMIT_AS)
    cap = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + 2**30
    if limits[0] == resource.RLIM_INFINITY or cap < limits[0]:
        resource.setrlimit(resource.RLIMIT_AS, (cap, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, limits)


def with_rank(rank):
    return DLPackArray(OUT.ctypes.data, [1] * rank, None, u8, (1, 0), OUT)


def of_rank(rank):
    return In[(u8, *[Literal[1]] * rank)]


def with_options(**options):
    return Kernel("k", {"n": int}, "", **{"grid": 1, **options}).pack(1)


def with_parameters(count, annotation, value):
    return Kernel("k", {f"p{k}": annotation for k in range(count)}, "", grid=1).pack(*[value] * count)


# How to ask for some amount, the most that passes, amounts that do not, and the limit that they name.
LIMITS = {
    "rank of an array": (lambda n: with_parameters(1, In[u8], with_rank(n)), 64, [65, 10**5], 64),
    "rank of an annotation": (lambda n: with_parameters(1, of_rank(n), with_rank(n)), 64, [65, 1000], 64),
    "rank in the launcher": (lambda n: KernelLauncher(U32).register_tensor(with_rank(n)), 64, [65], 64),
    "rank in the builder": (lambda n: InfoBuilder(U32).register_tensor(1, 1, *[[1] * n] * 2), 64, [65], 64),
    "rank of over": (lambda n: with_options(grid=None, over=[1] * n), 64, [65, 10**6], 64),
    "bytes of scalars": (lambda n: with_parameters(n, int, 1), 4095, [4096], 32764),
    "bytes of tensors": (lambda n: with_parameters(n, In[u8], OUT), 910, [911, 5000], 32764),
    "grid.x": (lambda n: with_options(grid=n), 2**31 - 1, [2**31, 2**32 + 1, HUGE], 2**31 - 1),
    "grid.y": (lambda n: with_options(grid=(1, n)), 65535, [65536, 2**32 + 1], 65535),
    "grid.z": (lambda n: with_options(grid=(1, 1, f"n * {n}")), 65535, [65536, 2**32 + 1], 65535),
    "elements": (lambda n: with_options(grid=None, over=n), 2**39 - 256, [2**39 - 255, 2**63 - 1], 2**31 - 1),
    "block.x": (lambda n: with_options(block=n), 1024, [1025, 2**32 + 1, HUGE], 1024),
    "block.z": (lambda n: with_options(block=(1, 1, n)), 64, [65, 2**32 + 1], 64),
    "threads": (lambda n: with_options(block=(n, n)), 32, [33, 1024, 2**32], 1024),
    "cluster": (lambda n: with_options(grid=16 * 17, cluster=n), 16, [17, HUGE], 16),
    "expression length": (lambda n: with_options(require="n".ljust(n)), 2000, [2001, 10**7], 2000),
    "expression depth": (lambda n: with_options(require="-" * (n - 1) + "n"), 100, [101, 2000], 100),
}  # fmt: skip


@pytest.mark.parametrize("name", LIMITS)
def test_a_limit_is_exact_and_named(name):
    ask, most, beyond, limit = LIMITS[name]
    ask(most)
    for amount in beyond:
        with pytest.raises(ValueError, match=rf"limit is {limit}\b"):
            ask(amount)


def test_parameters_that_take_no_bytes_are_limited_too():
    with pytest.raises(ValueError, match="32765 parameters and fields, but the limit is 32764"):
        with_parameters(32765, Const[int], 1)


def test_no_expression_grows_exponentially():
    chained = alternatives = "n"
    for _ in range(45):
        chained, alternatives = f"(0 < {chained} < 2)", f"({alternatives} or n)"
    with pytest.raises(ValueError, match="nests comparisons"):
        with_options(require=chained)
    assert len(str(Kernel("k", {"n": int}, "", over=(alternatives,)).lower(1))) < 10**6


def test_shared_memory_is_held_to_the_devices_limit(backend):
    limit = 227 * 1024
    if backend.name == "cuda":
        import cupy

        limit = cupy.cuda.Device().attributes["MaxSharedMemoryPerBlockOptin"]
    body = "tile[n - 1] = 7; out[0] = tile[n - 1];"
    k = Kernel("k", {"n": int, "out": Out[i8]}, body, grid=1, block=1, shared={"tile": (i8, "n")})
    out = np.zeros(1, i8)
    for size in (limit + 1, 2**32 + 1, 2**63 - 1):
        with pytest.raises(ValueError, match=rf"needs {size} bytes of shared memory.*limit is {limit}"):
            backend.run(k, size, out)
    backend.run(k, limit, out)
    assert out[0] == 7


@pytest.mark.parametrize("shape", [(2**40,), (HUGE,), (2**31, 2**31, 2**31), ("n", HUGE)], ids=str)
def test_an_absurd_shared_array_names_the_limit(backend, shape):
    k = Kernel("k", {"n": int, "out": Out[u8]}, "", grid=1, shared={"tile": (f32, *shape)})
    with pytest.raises(ValueError, match=r"bytes of shared memory.*limit is"):
        backend.run(k, 1, OUT)
