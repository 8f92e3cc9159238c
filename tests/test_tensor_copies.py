"""Tiled copies through tensor maps, against NumPy. scripts/check-gpu runs these on a card."""

import os
from typing import Annotated

import numpy as np
import pytest

from cubepack import NEW, Batch, In, LaunchError, Out, RawKernel, TensorMap, f16, f32, kernel, sanitize, u8, u64
from cubepack.symbols import K, M, N, T

COPIES = r"""
__device__ unsigned in_shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// For one thread. It returns once the box at (row, column) has arrived.
__device__ void load_box(void* tile, unsigned bytes, const void* map, int row, int column, void* barrier) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;\n"
                 "fence.proxy.async.shared::cta;\n"
                 "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;\n"
                 "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%2], [%3, {%4, %5}], [%0];"
                 :: "r"(in_shared(barrier)), "r"(bytes), "r"(in_shared(tile)), "l"(map), "r"(column), "r"(row)
                 : "memory");
    for (unsigned done = 0, tries = 0; !done; ++tries) {
        if (tries == 1 << 22) __trap();
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                     : "=r"(done) : "r"(in_shared(barrier)) : "memory");
    }
}

__device__ void store_box(const void* tile, const void* map, int row, int column) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];\n"
                 "cp.async.bulk.commit_group;\n"
                 "cp.async.bulk.wait_group 0;"
                 :: "l"(map), "r"(column), "r"(row), "r"(in_shared(tile)) : "memory");
}
"""
TILE = TensorMap((16, 32), swizzle=128, l2_promotion=128)
SHARED = {"barrier": (u64, 1), "tile": (u8, 16 * 128)}


@kernel(grid=("cdiv(N, 32)", "cdiv(M, 16)"), block=1, shared=SHARED, preamble=COPIES)
def copy(x: Annotated[In[f32, M, N], TILE], out: Annotated[Out[f32, M, N], TILE]) -> str:
    return """
    load_box(tile, sizeof tile, x.map(), 16 * CUBE_POS_Y, 32 * CUBE_POS_X, barrier);
    store_box(tile, out.map(), 16 * CUBE_POS_Y, 32 * CUBE_POS_X);
    """


raw_copy = RawKernel(
    "#include <cuda.h>"
    + COPIES
    + """
extern "C" __global__ void copy(const __grid_constant__ CUtensorMap x, const __grid_constant__ CUtensorMap out) {
    __shared__ __align__(1024) float tile[16][32];
    __shared__ unsigned long long barrier;
    load_box(tile, sizeof tile, &x, 16 * blockIdx.y, 32 * blockIdx.x, &barrier);
    store_box(tile, &out, 16 * blockIdx.y, 32 * blockIdx.x);
}""",
    "copy",
)


@pytest.fixture
def hopper(backend):
    if backend.name == "cuda" and int(pytest.importorskip("cupy").cuda.Device().compute_capability) < 90:
        pytest.skip("tensor maps need compute capability 9.0")
    if backend.name == "cuda" and "GPUSIM" in os.environ:
        pytest.skip("the simulator has no tiled copies")
    return backend


@pytest.mark.parametrize("way", ["call", "updated batch", "raw"])
def test_a_ragged_crop_is_copied_and_nothing_beside_it(hopper, way):
    values, crop = np.arange(50 * 96, dtype=f32).reshape(50, 96), np.s_[3:40, 4:80]
    x, out, other = map(hopper.array, (values, np.zeros_like(values), np.zeros_like(values)))
    if way == "call":
        copy(x[crop], out[crop])
    elif way == "raw":
        raw_copy((3, 3), 1, (TILE.of(x[crop], read_only=True), TILE.of(out[crop])))
    else:
        (batch := Batch([copy.bind(x, other)]))()
        batch.update(x=x[crop], out=out[crop])
        batch()
    expected = np.zeros_like(values)
    expected[crop] = values[crop]
    assert np.array_equal(hopper.numpy(out), expected) or not hopper.executes


@pytest.mark.parametrize(("swizzle", "step", "nan_fill"), [(0, 2, True), (32, 1, False), (128, 1, False)])
def test_a_box_over_the_edge_lands_in_shared_memory_as_its_spec_says(hopper, swizzle, step, nan_fill):
    width = (swizzle or 64) // 2

    def dump(x, image: Out[T, K] = NEW) -> str:
        return """
        load_box(tile, K * sizeof(T), x.map(), 5, 8, barrier);
        for (int k = 0; k < K; ++k) image(k) = reinterpret_cast<const T*>(tile)[k];
        """

    spec = TensorMap((16 * step, width), swizzle, (step, 1), nan_fill=nan_fill)
    dump.__annotations__["x"] = Annotated[In[T, M, N], spec]
    dump = kernel(grid=1, block=1, shared=SHARED, preamble=COPIES, axes={"K": 16 * width})(dump)
    values = np.arange(1, 1 + 18 * 16, dtype=f16).reshape(18, 16)
    image = hopper.numpy(dump(hopper.array(values)))

    padded = np.pad(values, (0, 64), constant_values=np.nan if nan_fill else 0)
    chunks = padded[5 : 5 + 16 * step : step, 8 : 8 + width].reshape(-1, 8)  # of 16 bytes
    places = np.arange(len(chunks))
    expected = chunks[places ^ (places >> 3) % max(swizzle // 16, 1)].ravel()
    assert np.array_equal(image, expected, equal_nan=True) or not hopper.executes


def test_the_copies_are_clean_under_the_sanitizer_whichever_device_holds_the_arrays(hopper):
    values = np.arange(20 * 40, dtype=f32).reshape(20, 40)
    x, out, again = map(hopper.array, (values, np.zeros_like(values), np.zeros_like(values)))
    with sanitize():
        copy(x, out)
        raw_copy((2, 2), 1, (TILE.of(out, read_only=True), TILE.of(again)))
    assert np.array_equal(hopper.numpy(again), values)


def test_on_the_cpu_a_store_through_a_read_only_map_is_refused():
    x, out = np.ones((16, 32), f32), np.zeros((16, 32), f32)
    with pytest.raises(LaunchError, match="read"):
        raw_copy(1, 1, (TILE.of(x), TILE.of(out, read_only=True)))
    assert not out.any()
