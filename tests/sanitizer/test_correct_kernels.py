"""No false alarms, and the right results."""

import numpy as np
import pytest

import cubepack

from .cases import Cases, on_each_route

pytestmark = [pytest.mark.slow, pytest.mark.cpu]

BEFORE = """
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/memcpy_async.h>
#include <cub/cub.cuh>
#include <cuda_pipeline.h>
#define BAIL return
namespace cg = cooperative_groups;
__device__ int primes[] = {2, 3, 5}, *second_prime = primes + 1;
__device__ int lonely;
struct Padded { double wide; char narrow; };
__device__ void done(int* at) { *at = 1; }
__device__ constexpr int mirrored(int t) { return 31 - t; }
__device__ bool reverse(int* s, int* x, int t, int n) {
    if (t >= n) return false;
    s[t] = t;
    __syncthreads();
    x[t] = s[mirrored(t) + sizeof(char[mirrored(30)]) - 1];
    return true;
}
"""
LAST_BLOCK = """
    __shared__ bool last;
    x[1 + b * 64 + t] = t;
    {}
    if (t == 0) last = atomicInc((unsigned*)y, 99) == gridDim.x - 1;
    __syncthreads();
    if (last) for (int k = 0; k < gridDim.x; ++k) atomicAdd(x, x[1 + k * 64 + 63 - t]);
"""
# name: (blocks, x[0], body)
RIGHT = {
    "barriers": (1, 63, "s[t] = t; __syncthreads(); x[t] = s[63 - t]; __syncthreads(); s[t] = 0;"),
    "a counting barrier": (1, 95, "s[t] = t; int count = __syncthreads_count(t < n); x[t] = s[63 - t] + count;"),
    "an early return": (1, 31, "if (t >= n) return; s[t] = t; __syncthreads(); x[t] = s[31 - t];"),
    "a return in a macro": (1, 31, "if (t >= n) BAIL; s[t] = t; __syncthreads(); x[t] = s[31 - t];"),
    "a return of a call": (1, 31, "if (t >= n) return done(y + t); s[t] = t; __syncthreads(); x[t] = s[31 - t];"),
    "a return from the function that waits": (1, 31, "reverse(s, x, t, n); done(y + t);"),
    "lanes that return": (1, 3, "if (t >= 16) return; x[t] = __shfl_sync(~0u, t, 3);"),
    "a barrier under a uniform test": (2, 1, "if (b == 0) { s[t] = t; __syncthreads(); x[t] = s[t ^ 1]; }"),
    "syncwarp": (
        1, 496,
        "s[t] = t; __syncwarp(); for (int gap = 16; gap; gap /= 2) { if (t % 32 < gap) s[t] += s[t + gap];"
        "__syncwarp(); } if (t == 0) x[0] = s[0];",
    ),
    "a chain of masks": (
        1, 7,
        "if (t == 0) s[0] = 7; if (t < 2) __syncwarp(3); if (t == 1 || t == 2) __syncwarp(6); if (t == 2) x[0] = s[0];",
    ),
    "a shuffle": (1, 1, "s[t] = t; int from = __shfl_xor_sync(~0u, t, 1); __syncwarp(); x[t] = s[from];"),
    "the active mask": (1, 3, "if (t % 2 == 0) { unsigned m = __activemask(); x[t] = __shfl_sync(m, t, 2) + 1; }"),
    "the same value": (3, 1, "if (t % 2) x[0] = 1; __threadfence_block(); if (t % 3) x[0] = n / 32;"),
    # An optimizer may load these whatever the condition, or wider than they are written.
    "a read under a condition": (1, 7, "if (t == 0) s[0] = 7; x[t] = t == 0 ? s[0] : n;"),
    "a read in a loop that may not run": (
        1, 224, "if (t == 0) s[0] = 7; int sum = 0; for (int k = 0; k < (t ? 0 : n); ++k) sum += s[0]; x[t] = sum;",
    ),
    "one of two arrays": (1, 7, "s[t] = 7; if (n < 0) after[t] = 1; x[t] = n < 0 ? after[t] : s[t];"),
    "one of two words": (1, 7, "if (t == 0) s[0] = 7; __syncthreads(); if (t == 9) s[1] = 1; x[t] = n ? s[0] : s[1];"),
    "three words of four": (
        1, 6,
        "__shared__ __align__(16) int four[4]; if (t < 3) four[t] = t + 1; __syncthreads(); if (t == 9) four[3] = 1;"
        "x[t] = four[0] + four[1] + four[2];",
    ),
    "the ends of a struct": (
        1, 5,
        "__shared__ int4 q; if (t == 0) q.x = 2, q.w = 3; __syncthreads(); if (t == 9) q.y = 1; x[t] = q.x + q.w;",
    ),
    "a variable under a condition": (1, 9, "if (t == 0) lonely = 9; x[t] = t ? n : lonely;"),
    "a guarded neighbour": (1, 1, "s[t] = t; __syncthreads(); x[t] = t < 63 ? s[t + 1] : 0;"),
    "neighbouring bytes": (1, 0x03020100, "((char*)x)[t] = t;"),
    "atomics": (3, 192, "atomicAdd(x, 1); atomicMax(y, t); atomicAdd((float*)y + 1, 1.0f);"),
    "a loop of atomicCAS": (
        2, 128,
        "int seen = x[0], guess; do guess = seen, seen = atomicCAS(x, guess, guess + 1); while (seen != guess);",
    ),
    "a spin lock": (
        3, 192, "while (atomicCAS(y, 0, 1)); __threadfence(); x[0] += 1; __threadfence(); atomicExch(y, 0);",
    ),
    "a lock in shared memory": (
        1, 64,
        "if (t == 0) s[0] = 0; __syncthreads(); while (atomicExch(s, 1)); x[0] += 1; __threadfence_block();"
        "atomicExch(s, 0);",
    ),
    "a lock held for the block": (
        3, 3,
        "if (t == 0) while (atomicCAS(y, 0, 1)); __syncthreads(); x[(t + b) % 64] += 1; __syncthreads();"
        "if (t == 0) __threadfence(), atomicExch(y, 0);",
    ),
    "last block, fence then barrier": (3, 6048, LAST_BLOCK.format("__threadfence(); __syncthreads();")),
    "last block, barrier then fence": (3, 6048, LAST_BLOCK.format("__syncthreads(); if (t == 0) __threadfence();")),
    "last block, which resets the counter": (
        3, 6048, LAST_BLOCK.format("__threadfence(); __syncthreads();") + "if (last && t == 5) y[1] = *y, *y = 0;",
    ),
    "the last ticket resets the counter": (3, 7, "if (atomicAdd(y, 1) == 191) *y = 0, x[0] = 7;"),
    "a counter that is polled and reset": (
        1, 7, "atomicAdd(y, 1); if (t == 0) { while (*(volatile int*)y < 64); *y = 0, x[0] = 7; }",
    ),
    "volatile flags along the threads": (
        2, 64,
        "volatile int* flags = s; flags[t] = 0; __syncthreads();"
        "if (t) while (!flags[t - 1]); x[b] += 1; __threadfence_block(); flags[t] = 1;",
    ),
    "two volatile flags at once": (
        1, 3,
        "volatile int* flags = y; if (t > 61) x[t] = t - 61, __threadfence(), flags[t] = 1;"
        "if (t == 0) { while (!(flags[62] & flags[63])); x[0] = x[62] + x[63]; }",
    ),
    "a volatile mailbox between warps": (
        1, 10,
        "volatile int* v = s; v[t] = 0; __syncthreads(); for (int k = 1; k < 5; ++k) {"
        "if (t == 0) { while (v[1] < k - 1); v[2] = k; __threadfence_block(); v[0] = k; }"
        "if (t == 32) { while (v[0] < k); x[0] += v[2]; __threadfence_block(); v[1] = k; } }",
    ),
    "a pipeline of copies": (
        1, 3 * 63 + 192,
        "for (int k = 0; k < 3; ++k) y[64 * k + t] = 64 * k + t; int sum = 0;"
        "__pipeline_memcpy_async(s + t, y + t, 4); __pipeline_commit(); for (int k = 0; k < 3; ++k) {"
        "if (k < 2) __pipeline_memcpy_async((k % 2 ? s : after) + t, y + 64 * (k + 1) + t, 4); __pipeline_commit();"
        "__pipeline_wait_prior(1); __syncthreads(); sum += (k % 2 ? after : s)[63 - t]; __syncthreads(); }"
        "x[t] = sum; y[t] = 0;",
    ),
    "copies of the same value, and of zeros": (
        1, 5,
        "if (t == 0) y[0] = 5; __syncthreads(); __pipeline_memcpy_async(s, y, 4);"
        "__pipeline_memcpy_async(after + t, y, 4, 4); __pipeline_commit(); __pipeline_wait_prior(0); __syncthreads();"
        "x[t] = s[0] + after[63 - t];",
    ),
    "a group's copy": (
        1, 63,
        "y[t] = t; auto block = cg::this_thread_block(); block.sync(); cg::memcpy_async(block, s, y, 256);"
        "cg::wait(block); x[t] = s[63 - t];",
    ),
    "volatile flags along the blocks": (
        100, 100,
        "volatile int* flags = y; "
        "if (t == 0) { if (b) while (!flags[b - 1]); x[0] += 1; __threadfence(); flags[b] = 1; }",
    ),
    "waiting for a later thread": (
        1, 5,
        "if (t == 63) x[1] = 5, __threadfence(), atomicExch(y, 1);"
        "if (t == 0) { while (!atomicAdd(y, 0)); x[threadIdx.x] = x[1]; }",
    ),
    "a struct with padding": (
        1, 3,
        "__shared__ Padded p[64], q[64]; p[t].wide = 1, p[t].narrow = 2; __syncthreads(); q[t] = p[63 - t];"
        "__syncthreads(); x[t] = q[0].wide + q[1].narrow;",
    ),
    "the heap": (2, 9, "int* own = (int*)malloc(8); own[n / 32] = 9; x[b * 64 + t] = own[1]; free(own);"),
    "constants": (1, 'b', 'const char* text = "abc"; static const int steps[] = {1, 2}; x[t] = text[steps[t % 2]];'),
    "a variable that points to another": (1, 5, "x[t] = second_prime[1];"),
    "CUB's own storage": (1, 64, "int sum = cub::BlockReduce<int, 64>().Sum(1);"
                                 "cub::BlockScan<int, 64>().InclusiveSum(1, y[t]); if (t == 0) x[0] = sum;"),
    "CUB": (
        1, 64 + 2016,
        "using Reduce = cub::BlockReduce<int, 64>; using Scan = cub::BlockScan<int, 64>;"
        "__shared__ union { Reduce::TempStorage reduce; Scan::TempStorage scan; } room;"
        "int sum = Reduce(room.reduce).Sum(1), before, total; __syncthreads();"
        "Scan(room.scan).ExclusiveSum(t, before, total); if (t == 0) x[0] = sum + total;",
    ),
    "cooperative groups": (
        1, 8 + 1 + 63,
        "auto block = cg::this_thread_block(); auto tile = cg::tiled_partition<8>(block); s[t] = t; tile.sync();"
        "int near = s[t ^ 1]; block.sync(); x[t] = cg::reduce(tile, 1, cg::plus<int>()) + near + s[63];",
    ),
}  # fmt: skip

right = Cases({name: case[-1] for name, case in RIGHT.items()}, BEFORE)


@pytest.mark.parametrize("name", RIGHT)
@on_each_route
def test_it_runs_clean(name, route):
    blocks, expected, _ = RIGHT[name]
    assert right.run(name, route, blocks)[0, 0] == (ord(expected) if isinstance(expected, str) else expected)


def test_a_kernel_that_is_given_addresses_may_follow_them_and_is_still_checked_for_races():
    code = 'extern "C" __global__ void follow(int** rows, int step) { rows[0][threadIdx.x * step] = threadIdx.x; }'
    follow, row = cubepack.RawKernel(code, "follow"), np.zeros(4, np.int32)
    table = np.array([row.ctypes.data], np.uint64)
    with cubepack.sanitize():
        follow(1, 4, (table, 1))
        assert row.tolist() == [0, 1, 2, 3]
        with pytest.raises(cubepack.SanitizerError, match="race"):
            follow(1, 4, (table, 0))
