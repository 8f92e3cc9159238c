"""mbarriers, bulk copies, wgmma and clusters: each mistake is found at its two lines, and its mended twin is clean.

A case's `FIX(...)` is what the wrong kernel lacks. That one runs with n = 33.
"""

import numpy as np
import pytest

import cubepack

from .cases import Cases

pytestmark = pytest.mark.cpu

BEFORE = r"""
#define FIX(...) if (n == 32) { __VA_ARGS__; }
#define ASM(text, ...) asm volatile(text :: __VA_ARGS__ : "memory")
#define AT(pointer) "r"(unsigned(__cvta_generic_to_shared(pointer)))

#define INIT(bar, count) ASM("mbarrier.init.shared.b64 [%0], %1;", AT(bar), "r"(count))
#define ARRIVE(bar) ASM("mbarrier.arrive.shared.b64 _, [%0];", AT(bar))
#define EXPECT(bar, bytes) ASM("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;", AT(bar), "r"(bytes))
#define WAIT(bar, parity) \
    ASM("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }", \
        AT(bar), "r"(parity))
#define LOAD(to, from, bar) \
    ASM("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 256, [%2];", \
        AT(to), "l"(from), AT(bar))
#define STORE(to, from) \
    ASM("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 256; cp.async.bulk.commit_group;", "l"(to), AT(from))
#define STORES_READ() ASM("cp.async.bulk.wait_group.read 0;", )
#define STORES_DONE() ASM("cp.async.bulk.wait_group 0;", )
#define FENCE() ASM("fence.proxy.async;", )
#define CLUSTER_SYNC() ASM("barrier.cluster.arrive; barrier.cluster.wait;", )

// Both operands are the same core matrix of 8 x 16 bytes, over and over.
#define WGMMA(tile) \
    asm volatile("wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, " \
                 "%4, %4, 1, 1, 1, 0, 0; wgmma.commit_group.sync.aligned;" \
                 : "+f"(d0), "+f"(d1), "+f"(d2), "+f"(d3) : "l"(__cvta_generic_to_shared(tile) >> 4) : "memory")
#define WGMMA_WAIT() \
    asm volatile("wgmma.wait_group.sync.aligned 0;" : "+f"(d0), "+f"(d1), "+f"(d2), "+f"(d3) :: "memory")

__shared__ __align__(128) int tile[64];
__shared__ unsigned long long full[1], empty[1];

template <class Item> __device__ Item* neighbours(Item* own) {
    asm("mapa.u64 %0, %0, %1;" : "+l"(own) : "r"(blockIdx.x % 2 ^ 1));
    return own;
}
"""
READY = "if (t == 0) { INIT(full, 1); INIT(empty, 1); } __syncthreads();"
FILLED = "if (t < 64) tile[t] = 0x3c003c00; FENCE(); __syncthreads();"
SUMS = "float d0 = 0, d1 = 0, d2 = 0, d3 = 0;"

# name: (kind, words of the message, body). The lines to blame are marked.
IN_A_BLOCK = {
    "a tile read before its wait": (
        "race", "no wait for its phase",
        READY + "if (t == 0) { EXPECT(full, 256);\n LOAD(tile, y, full); } // one\n"
        "FIX(WAIT(full, 0))\n x[t] = tile[t % 64]; // two\n WAIT(full, 0);",
    ),
    "the wrong parity": (
        "race", "no wait for its phase",
        READY + "if (t == 0) { EXPECT(full, 256);\n LOAD(tile, y, full); } // one\n"
        "WAIT(full, int(n != 32));\n x[t] = tile[t % 64]; // two\n WAIT(full, 0);",
    ),
    "a tile refilled before its release": (
        "race", "no arrival on an mbarrier",
        READY + "for (int k = 0; k < 2; ++k) { if (t == 0) { if (k) { FIX(WAIT(empty, 0)) WAIT(full, 0); }"
        "EXPECT(full, 256);\n LOAD(tile, y, full); } // one\n if (t == 32) { WAIT(full, k);\n x[k] = tile[0]; // two\n"
        "ARRIVE(empty); } for (int j = 0; t == 0 && j < 999; ++j) atomicAdd(y + 99, 0); }",  # the reader goes first
    ),
    "a release by one lane for all": (
        "race", "No barrier",
        READY + "if (t < 64) tile[t] = 1; __syncthreads(); if (t / 32 == 1) {\n x[t] = tile[t]; // one\n"
        "FIX(__syncwarp()) if (t == 32) ARRIVE(empty); } if (t == 0) { WAIT(empty, 0);\n tile[33] = 2; } // two",
    ),
    "a store's source overwritten": (
        "race", "wait_group.read",
        FILLED + "if (t == 0) {\n STORE(x, tile); // one\n FIX(STORES_READ()) } __syncthreads();\n"
        "if (t < 64) tile[t] = 0; // two\n STORES_DONE();",
    ),
    "a store's target read": (
        "race", "without .read",
        FILLED + "if (t == 0) {\n STORE(x, tile); // one\n STORES_READ(); FIX(STORES_DONE())\n y[0] = x[0]; } // two",
    ),
    "a store with no proxy fence": (
        "race", "fence.proxy.async",
        "if (t < 64) tile[t] = t; // one\n FIX(FENCE()) __syncthreads(); if (t == 0) {\n STORE(x, tile); // two\n"
        "STORES_DONE(); }",
    ),
    "a proxy fence that comes too early": (
        "race", "fence.proxy.async",
        "FENCE();\n if (t < 64) tile[t] = t; // one\n __syncthreads(); if (t == 0) { FIX(FENCE())\n"
        "STORE(x, tile); // two\n STORES_DONE(); }",
    ),
    "a wgmma with no proxy fence": (
        "race", "fence.proxy.async",
        SUMS + "\n if (t < 64) tile[t] = 0; // one\n FIX(FENCE()) __syncthreads();\n"
        "WGMMA(tile); // two\n WGMMA_WAIT(); x[t] = d0;",
    ),
    "an operand overwritten": (
        "race", "wgmma.wait_group",
        FILLED + SUMS + "\n WGMMA(tile); // one\n FIX(WGMMA_WAIT()) __syncthreads();\n"
        "if (t == 0) tile[0] = 0; // two\n WGMMA_WAIT(); x[t] = d0;",
    ),
    "an accumulator read": (
        "race", "wait_group",
        FILLED + SUMS + "\n WGMMA(tile); // one\n FIX(WGMMA_WAIT())\n x[t] = d0; // two\n WGMMA_WAIT();",
    ),
    "an initialization that is not visible": (
        "race", "before its initialization",
        "if (t == 0) INIT(full, 1); // one\n FIX(__syncthreads())\n if (t == 32) ARRIVE(full); // two",
    ),
    "a block that exits under its store": (
        "race", "may exit first", FILLED + "if (t == 0) {\n STORE(x, tile); // one\n FIX(STORES_READ()) }",
    ),
    "too many bytes expected": (
        "barrier", "272",
        READY + "if (t == 0) { EXPECT(full, n == 32 ? 256 : 272); LOAD(tile, y, full); }\n WAIT(full, 0); // one",
    ),
    "an arrival that never comes": (
        "barrier", "phase 0", READY + "FIX(if (t == 5) ARRIVE(full))\n WAIT(full, 0); // one",
    ),
}  # fmt: skip
IN_A_CLUSTER = {
    "a neighbour's memory read too soon": (
        "race", "barrier of their cluster",
        "if (t < 64) tile[t] = 0; CLUSTER_SYNC();\n if (t < 64) tile[t] = b; // one\n FIX(CLUSTER_SYNC())\n"
        "x[128 * b + t] = neighbours(tile)[t % 64]; // two\n CLUSTER_SYNC();",
    ),
    "a block that exits while it is read": (
        "race", "may exit first",
        "if (t < 64) tile[t] = b; CLUSTER_SYNC();\n x[128 * b + t] = neighbours(tile)[t % 64]; // one\n"
        "FIX(CLUSTER_SYNC())",
    ),
    "a neighbour's mbarrier used too soon": (
        "race", "before its initialization",
        "CLUSTER_SYNC();\n if (t == 0) INIT(full, 1); // one\n __syncthreads(); FIX(CLUSTER_SYNC())"
        "if (t == 0 && b == 0)\n"
        'ASM("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];", AT(neighbours(full))); // two\n'
        "CLUSTER_SYNC();",
    ),
    "a wait for a neighbour that waits": (
        "barrier", "cluster's barrier",
        READY + "if (b == 1) { FIX(if (t == 0) ARRIVE(full))\n WAIT(full, 0); } // one\n CLUSTER_SYNC(); // two",
    ),
}  # fmt: skip

TABLES = (
    (IN_A_BLOCK, 1, Cases({name: case[-1] for name, case in IN_A_BLOCK.items()}, BEFORE)),
    (
        IN_A_CLUSTER,
        2,
        Cases({name: case[-1] for name, case in IN_A_CLUSTER.items()}, BEFORE, "__cluster_dims__(2, 1, 1)"),
    ),
)
CASES = {name: (*case, blocks, cases) for table, blocks, cases in TABLES for name, case in table.items()}
on_both_levels = pytest.mark.parametrize("level", ["debug", "optimized"])


@pytest.mark.parametrize("name", CASES)
@on_both_levels
def test_each_mistake_is_found_at_its_lines(name, level):
    kind, words, body, blocks, cases = CASES[name]
    first, *_ = findings = cases.findings(name, level, blocks=blocks, threads=128, n=33)
    assert {finding.kind for finding in findings} == {kind}
    assert words in first.message
    assert cases.marks(first) == {word for word in ("one", "two") if f"// {word}" in body}


@pytest.mark.parametrize("name", CASES)
@on_both_levels
def test_its_mended_twin_is_clean(name, level):
    *_, blocks, cases = CASES[name]
    assert cases.run(name, level, blocks=blocks, threads=128).shape == (2, 256)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case[0] == "barrier"])
def test_a_plain_run_does_not_hang(name):
    _, words, _, blocks, cases = CASES[name]
    with pytest.raises(cubepack.LaunchError, match=f"a wait can never end.*{words}"):
        cases.kernel(blocks, 128, (cases.numbers[name], *np.zeros((2, 256), np.int32), 33))
