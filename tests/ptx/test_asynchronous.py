"""The edges of Hopper's asynchronous instructions that the hopper cases do not reach."""

from pathlib import Path

import numpy as np
import pytest

from cubepack import LaunchError, RawModule, SanitizerError, TensorMap, f32, i32, sanitize, u32

pytestmark = pytest.mark.cpu

SOURCE = r"""
#include "common.cuh"

KERNEL __cluster_dims__(2) arrives_late(int* out) {
    __shared__ u64 barrier;
    u32 address = shared_address(&barrier);
    mbarrier_init(address, 1);
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
    if (blockIdx.x == 0) return;
    for (int k = 0; k < 100; ++k) __nanosleep(1);
    asm volatile("mapa.shared::cluster.u32 %0, %0, 0; mbarrier.arrive.shared::cluster.b64 _, [%0];" : "+r"(address));
    *out = 1;
}

// It starts more products than the CPU keeps waiting. Each adds 16 times the factor to every sum.
KERNEL many_products(const u32* factors, int waits, float* out) {
    __shared__ __align__(128) u32 ones[64];
    if (threadIdx.x < 64) ones[threadIdx.x] = 0x3c003c00;
    publish_shared();
    const u64 descriptor = shared_address(ones) >> 4 | 8ull << 16;
    float d[4] = {};
    #pragma unroll 1
    for (int k = 0; k < 50; ++k) {
        const u32 a = factors[waits ? k : 0];  // overwritten
        asm volatile("wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3},"
                     "{%4, %4, %4, %4}, %5, 1, 1, 1, 0; wgmma.commit_group.sync.aligned;"
                     : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(a), "l"(descriptor) : "memory");
        if (waits == 1) asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    }
    asm volatile("wgmma.wait_group.sync.aligned 0;" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])::"memory");
    out[threadIdx.x] = d[0] + d[1] + d[2] + d[3];
}

KERNEL many_copies(int* total) {
    __shared__ __align__(16) int ones[4];
    for (int& each : ones) each = 1;
    publish_shared();
    for (int k = 0; k < 2000; ++k)
        asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.s32 [%0], [%1], 16;"
                     ::"l"(total), "r"(shared_address(ones)) : "memory");
    bulk_commit_and_wait();
}

KERNEL stores_box(MAP map, int offset, int x) {
    __shared__ __align__(128) int tile[64];
    tma_store(&map, x, 0, shared_address(tile + offset));
    bulk_commit_and_wait();
}
"""


@pytest.fixture(scope="module")
def kernels():
    return RawModule(code=SOURCE, options=(f"-I{Path(__file__).parent / 'hopper'}",)).get_function


def test_an_arrival_in_a_block_that_has_ended_passes_as_on_a_card_but_is_reported(kernels):
    kernels("arrives_late")((2,), (1,), (out := np.zeros(1, i32),))
    assert out[0] == 1
    with pytest.raises(SanitizerError, match="exit"), sanitize():
        kernels("arrives_late")((2,), (1,), (out,))


def test_any_amount_of_work_may_be_in_flight(kernels):
    out, total = np.zeros(128, f32), np.zeros(4, i32)
    kernels("many_products")((1,), (128,), (np.full(50, 0x40004000, u32), 0, out))
    kernels("many_copies")((3,), (1,), (total,))
    assert set(out) == {4 * 50 * 16 * 2} and set(total) == {6000}


def test_a_factors_register_may_be_overwritten_only_after_its_wait(kernels):
    factors, out = np.full(50, 0x40004000, u32), np.zeros(128, f32)
    with sanitize():
        kernels("many_products")((1,), (128,), (factors, 1, out))
    with (
        pytest.raises(SanitizerError, match=r"(?s)register is overwritten before the wgmma.wait_group.*// overwritten"),
        sanitize(),
    ):
        kernels("many_products")((1,), (128,), (factors, 2, out))


@pytest.mark.parametrize(
    ("shape", "offset", "x", "problem"),
    [
        (None, 0, 0, "not a tensor map"),
        ((2, 2, 4), 0, 0, "of rank 2 is given a map of rank 3"),
        ((2, 4), 4, 0, "aligned to 128 bytes"),
        ((2, 4), 0, 1, "must start on 16 bytes"),
        ((2, 4), 0, -4, "cannot start at -4"),
    ],
)
def test_a_tensor_copy_that_a_card_would_refuse_writes_nothing(kernels, shape, offset, x, problem):
    array = np.zeros(shape or 1, i32)
    with pytest.raises(LaunchError, match=problem):
        given = TensorMap(shape).of(array) if shape else np.zeros(1, "V128")[0]
        kernels("stores_box")((1,), (1,), (given, offset, x), device="cpu")
    assert not array.any()
