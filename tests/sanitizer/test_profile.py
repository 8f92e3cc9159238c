import numpy as np
import pytest

import cubepack
from cubepack import NEW, In, Out, f32, kernel
from cubepack.symbols import N

from .cases import Cases


@kernel(grid=("N // 32", "N // 32"), block=(32, 32))
def transpose(pitch: int, x: In[f32, N, N], out: Out[f32, N, N] = NEW) -> str:
    return r"""
    __shared__ float tile[32 * 33];
    const int c = threadIdx.x, r = threadIdx.y;
    if (!pitch) {
        out(ABSOLUTE_POS_X, ABSOLUTE_POS_Y) = x(ABSOLUTE_POS_Y, ABSOLUTE_POS_X);
        return;
    }
    tile[r * pitch + c] = x(ABSOLUTE_POS_Y, ABSOLUTE_POS_X);
    __syncthreads();
    out(blockIdx.x * 32 + r, blockIdx.y * 32 + c) = tile[c * pitch + r];
    """


def counts(profile):
    return {(each.space, each.access): each[4:] for each in profile.lines}


def test_a_naive_transpose_touches_32_sectors_against_4(backend):
    x = np.arange(64 * 64, dtype=f32).reshape(64, 64)
    if backend.name != "cpu":
        import cupy

        x = cupy.asarray(x)
    profile = transpose.profile(0, x)
    assert counts(profile) == {("global", "load"): (128, 4, 4, None), ("global", "store"): (128, 32, 4, None)}
    file, line = profile.lines[0][:2]
    with open(file) as source:
        assert "out(ABSOLUTE_POS_X" in source.readlines()[line - 1]
    assert str(profile).split("\n")[-1].split() == [f"test_profile.py:{line}", "global", "store", "128", "32", "4"]
    assert "not timings" in str(profile)


@pytest.mark.cpu
@pytest.mark.parametrize(("pitch", "ways"), [(32, 32), (33, 1)])
def test_padding_removes_a_tiles_conflict(pitch, ways):
    x, out = np.arange(64 * 64, dtype=f32).reshape(64, 64), np.empty((64, 64), f32)
    assert counts(transpose.profile(pitch, x, out)) == {
        ("global", "load"): (128, 4, 4, None),
        ("global", "store"): (128, 4, 4, None),
        ("shared", "load"): (128, None, None, ways),
        ("shared", "store"): (128, None, None, 1),
    }
    np.testing.assert_array_equal(out, x.T)


# name: (the line's counts, body)
PATTERNS = {
    "a broadcast": ((1, 1, 1, None), "n = x[0];"),
    "an offset": ((1, 5, 4, None), "x[t + 1] = 1;"),
    "half a warp": ((1, 4, 2, None), "if (t % 2) x[t] = 1;"),
    "vectors": ((1, 16, 16, None), "int4 v = ((int4*)x)[t];"),
    "a loop": ((3, 4, 4, None), "for (int k = 0; k < 3; ++k) x[32 * k + t] = 1;"),
    "one shared word": ((1, None, None, 1), "s[0] = 1;"),
    "every other bank": ((1, None, None, 2), "s[2 * t] = 1;"),
    "shared doubles": ((1, None, None, 1), "((double*)s)[t] = 1;"),
}
patterns = Cases({name: body for name, (_, body) in PATTERNS.items()} | {"race": "x[0] = t;"})


def profile_of(name):
    return patterns.kernel.profile(1, 32, (patterns.numbers[name], *np.zeros((2, 256), np.int32), 32))


@pytest.mark.cpu
@pytest.mark.parametrize("name", PATTERNS)
def test_nvidias_rules(name):
    assert [line[4:] for line in profile_of(name).lines] == [PATTERNS[name][0]]


@pytest.mark.cpu
def test_a_wrong_kernel_has_no_profile():
    with pytest.raises(cubepack.SanitizerError, match="race"):
        profile_of("race")


@pytest.mark.cpu
def test_walks_on_numpy_arrays_are_counted_as_a_gpu_runs_them():
    @cubepack.elementwise
    def add(x: In[f32], y: In[f32], out: Out[f32]) -> str:
        return "out = x + y;"

    x = np.arange(64 * 64, dtype=f32).reshape(64, 64)
    profile = add.profile(x, x.T, out := np.empty_like(x))
    np.testing.assert_array_equal(out, x + x.T)
    assert [(line.access, line.sectors, line.fewest_sectors) for line in profile.lines] == [
        ("load", 4, 4),
        ("store", 4, 4),
    ]


@pytest.mark.cpu
@pytest.mark.parametrize("axis", [None, 0])
def test_a_gpus_reduction_is_coalesced_and_has_no_race(axis):
    @cubepack.reduction(combine="a + b", identity="0")
    def total(x: In[f32], out: Out[f32]) -> str:
        return "x"

    x = np.ones((512, 256), f32)
    lines = counts(total.profile(x, out := np.empty(x.sum(axis).shape, f32), axis=axis))
    np.testing.assert_array_equal(out, x.sum(axis))
    _, sectors, fewest, _ = lines["global", "load"]
    assert sectors <= 1.1 * fewest
    assert lines["shared", "store"][-1] == 1


matrices = cubepack.RawKernel(
    r"""extern "C" __global__ void matrices(unsigned* out, int swizzle) {
        __shared__ uint4 tile[32][8];
        const int row = threadIdx.x;
        for (int k = 0; k < 8; ++k) tile[k * 4 + row / 8][row % 8] = make_uint4(1, 1, 1, 1);
        __syncwarp();
        unsigned a, b, c, d, at = __cvta_generic_to_shared(&tile[row][row & swizzle]);
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "r"(at));
        out[row] = a + b + c + d;
    }""",
    "matrices",
)


@pytest.mark.cpu
@pytest.mark.parametrize(("swizzle", "ways"), [(0, 8), (3, 2), (7, 1)])
def test_a_swizzle_removes_the_conflicts_of_ldmatrix(swizzle, ways):
    profile = matrices.profile(1, 32, (np.zeros(32, np.uint32), swizzle))
    loads = [(each.line, *each[4:]) for each in profile.lines if (each.space, each.access) == ("shared", "load")]
    assert loads == [(7, 1, None, None, ways)]
