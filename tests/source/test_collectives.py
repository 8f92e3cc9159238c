"""CUB and cooperative groups: ours on the CPU, and the toolkit's on CUDA."""

import numpy as np

from cubepack import In, Kernel, Out, i32

PREAMBLE = """
#include <cub/cub.cuh>
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda_pipeline.h>
namespace cg = cooperative_groups;
struct Carry {
    int total;
    __device__ int operator()(int block) { total += block; return total - block; }
};
"""
BODY = """
using Reduce = cub::BlockReduce<int, 32, cub::BLOCK_REDUCE_WARP_REDUCTIONS, 3>;
using Best = cub::BlockReduce<cub::KeyValuePair<int, int>, 32, cub::BLOCK_REDUCE_RAKING, 3>;
using Scan = cub::BlockScan<int, 32, cub::BLOCK_SCAN_RAKING, 3>;
__shared__ union { Reduce::TempStorage reduce; Scan::TempStorage scan; Best::TempStorage best; } storage;
__shared__ cub::WarpReduce<int, 8>::TempStorage eights[12];
__shared__ cub::WarpScan<int>::TempStorage warps[3];
__shared__ int staged[96];
const int t = UNIT_POS;
__pipeline_memcpy_async(staged + t, &x[t], 4);
__pipeline_commit();
__pipeline_wait_prior(0);
int v = staged[t], pair[2] = {v, 1}, total, r;
Carry carry{100};
auto larger = [](int a, int b) { return max(a, b); };
auto tile = cg::tiled_partition<16>(cg::this_thread_block());
"""


def test_reductions_and_scans(backend):
    x = np.random.default_rng(0).integers(-50, 50, 96).astype(i32)

    def scans(width):
        return x.reshape(-1, width).cumsum(1).ravel()

    # A result shorter than the block is that of each group's first thread.
    cases = {
        "r = Reduce(storage.reduce).Sum(v)": [x.sum()],
        "r = Reduce(storage.reduce).Sum(pair)": [x.sum() + 96],
        "r = Reduce().Reduce(v, larger, 37)": [x[:37].max()],
        "r = Best(storage.best).Reduce({t, v}, cub::ArgMax()).key": [x.argmax()],
        "Scan(storage.scan).InclusiveSum(v, r)": scans(96),
        "Scan(storage.scan).ExclusiveSum(v, r, total); r += total": scans(96) - x + x.sum(),
        "Scan(storage.scan).ExclusiveScan(v, r, 5, larger)": np.maximum.accumulate([5, *x[:-1]]),
        "Scan(storage.scan).InclusiveSum(v, r, carry)": scans(96) + 100,
        "Scan(storage.scan).ExclusiveSum(pair, pair, carry); r = pair[1]": scans(96) + range(96) + 100 + x.sum(),
        "r = cub::WarpReduce<int, 8>(eights[t / 8]).Sum(v, 5)": x.reshape(-1, 8)[:, :5].sum(1),
        "r = cub::WarpReduce<int, 8>(eights[t / 8]).HeadSegmentedSum(v, t % 4 == 0)": x.reshape(-1, 4).sum(1),
        "cub::WarpScan<int>(warps[t / 32]).ExclusiveSum(v, r, total); r -= total": (
            scans(32) - x - scans(32)[31::32].repeat(32)
        ),
        "r = cub::WarpScan<int>(warps[t / 32]).Broadcast(v, 3)": x[3::32].repeat(32),
        "r = cg::reduce(tile, v, cg::less<int>())": x.reshape(-1, 16).min(1).repeat(16),
        "r = cg::inclusive_scan(tile, v)": scans(16),
        "r = cg::exclusive_scan(tile, v, cg::plus<int>())": scans(16) - x,
    }
    body = BODY + "".join(f"{case}; out({k}, t) = r; __syncthreads();\n" for k, case in enumerate(cases))
    out = np.zeros((len(cases), 96), i32)
    backend.run(Kernel("k", {"x": In[i32], "out": Out[i32]}, body, preamble=PREAMBLE, grid=1, block=(32, 3)), x, out)
    for (case, expected), row in zip(cases.items(), out, strict=True):
        assert row[:: 96 // len(expected)].tolist() == list(expected), case


def test_a_block_that_ends_in_a_short_warp(backend):
    body = """
    int sum = cub::BlockReduce<int, 45>().Sum(1), before;
    cub::BlockScan<int, 45, cub::BLOCK_SCAN_RAKING>().ExclusiveSum(1, before);
    out[UNIT_POS] = UNIT_POS ? before : sum;"""
    preamble = "#include <cub/block/block_reduce.cuh>\n#include <cub/block/block_scan.cuh>"
    out = np.zeros(45, i32)
    backend.run(Kernel("k", {"out": Out[i32]}, body, preamble=preamble, grid=1, block=45), out)
    assert out.tolist() == [45, *range(1, 45)]
