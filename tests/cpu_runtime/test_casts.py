"""A cast from a float that does not fit gives what a GPU gives, or ends the launch."""

import numpy as np
import pytest

import cubepack
from cubepack import NEW, In, Kernel, LaunchError, Out, RawKernel, elementwise, f32, f64, i32, i64
from cubepack.symbols import N, T

pytestmark = pytest.mark.cpu

INTEGERS = ["i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64"]
EDGES = [
    sign * 2.0**power * scale for sign in (1, -1) for power in (7, 8, 15, 16, 31, 32, 63, 64) for scale in (1, 1.5)
]
VALUES = [0.5, -0.5, -1, 3.75, np.inf, -np.inf, np.nan, *EDGES]


def as_a_gpu_casts(value, name):
    """PTX's cvt.rzi, to 32 bits at least. Its NaN is the top bit alone if either type has 64 bits, and else 0."""
    bits, is_signed = max(int(name[1:]), 32), name[0] == "i"
    if np.isnan(value):
        whole = (bits == 64 or value.itemsize == 8) << bits - 1
    else:
        least = -is_signed << bits - 1
        whole = min(max(int(np.clip(value, -(2.0**70), 2.0**70)), least), least + (1 << bits) - 1)
    return np.array(whole % 2**64, np.uint64).astype(getattr(cubepack, name)).astype(i64)


@pytest.mark.parametrize("real", [f32, f64])
def test_no_cast_gives_another_value_than_a_gpus(real):
    casts = "".join(f"if (which[0] == {at}) out[0] = {name}(x[0]);" for at, name in enumerate(INTEGERS))
    cast = Kernel("cast", {"x": In[T, N], "which": In[i32, N], "out": Out[i64, N]}, casts, grid=1, block=1)
    out = np.zeros(1, i64)
    for at, name in enumerate(INTEGERS):
        limits = np.iinfo(getattr(cubepack, name))
        for value in np.array(VALUES, real):
            try:
                cast(np.array([value]), np.array([at], i32), out)
            except LaunchError as error:
                assert f"does not fit {name}" in str(error)
                assert not limits.min - 1 < float(value) < limits.max + 1
            else:
                assert out[0] == as_a_gpu_casts(value, name), (name, value)


def test_an_implicit_one_names_its_line_and_the_next_launch_works():
    @elementwise
    def truncate(x: In[f32], out: Out[i32] = NEW) -> str:
        return "out = x;"

    with pytest.raises(LaunchError, match=r"truncate\(\): .*test_casts.py:\d+: 3e\+09 does not fit i32"):
        truncate(np.full(1 << 20, 3e9, f32))
    assert truncate(np.array([-np.inf, 2.5], f32)).tolist() == [-(2**31), 2]


def test_the_remedy_saturates():
    @elementwise
    def saturate(x: In[f32], out: Out[i32] = NEW) -> str:
        return "out = __float2int_rz(x);"

    assert saturate(np.array([3e9, np.nan], f32)).tolist() == [2**31 - 1, 0]


@pytest.mark.parametrize("before", ["", "__syncthreads();", "*(volatile int*)out = 0;"])
def test_raw_kernels_are_checked_however_they_run(before):
    cast = RawKernel(f"__global__ void k(int* out, float x) {{ {before} *out = x; }}", "k")
    with pytest.raises(LaunchError, match=r"kernel\.cu:1: nan does not fit i32"):
        cast(1, 2, (np.zeros(1, i32), np.nan))
