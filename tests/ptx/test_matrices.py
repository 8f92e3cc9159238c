"""The shapes of mma that the hopper cases leave out, with the PTX manual's layouts spelled anew, and wmma."""

import ml_dtypes
import numpy as np
import pytest

from cubepack import LaunchError, RawModule, bf16, e4m3, e5m2, f16, f32, f64, i8, i32, u8, u32

DTYPES = {"f16": f16, "bf16": bf16, "tf32": f32, "f32": f32, "f64": f64, "e4m3": e4m3, "e5m2": e5m2, "s8": i8, "u8": u8}
DTYPES |= {"s32": i32, "s4": ml_dtypes.int4, "u4": ml_dtypes.uint4}
FORMS = [
    "m16n8k8.f32.f16.f16.f32",
    "m16n8k8.f16.f16.f16.f16",
    "m16n8k8.f32.bf16.bf16.f32",
    "m16n8k4.f32.tf32.tf32.f32",
    "m16n8k32.f32.e5m2.e4m3.f32",
    "m8n8k16.s32.u8.s8.s32",
    "m16n8k16.s32.s8.u8.s32",
    "m16n8k64.s32.s4.u4.s32",
    *(f"{shape}.f64.f64.f64.f64" for shape in ("m8n8k4", "m16n8k4", "m16n8k8", "m16n8k16")),
]


def sizes_of(form):
    return [int(each) for each in form.split(".")[0][1:].replace("n", "k").split("k")]


def bits_of(kind):
    return 4 if kind in ("s4", "u4") else 8 * np.dtype(DTYPES[kind]).itemsize


def dealt(matrix, kind, run=0):
    """As [lane][word]. A register holds `run` neighbours, and the matrix is cut in blocks of 8 rows and 4 such runs."""
    run = run or max(32 // bits_of(kind), 1)
    blocks = matrix.reshape(-1, 8, matrix.shape[1] // (4 * run), 4, run)  # block down, group, block across, member
    values = np.ascontiguousarray(blocks.transpose(1, 3, 2, 0, 4).reshape(32, -1).astype(DTYPES[kind]))
    if bits_of(kind) == 4:
        values = np.ascontiguousarray(values.view(u8)[:, ::2] & 15 | values.view(u8)[:, 1::2] << 4)
    return values.view(u32)


def mma_kernel(number, form):
    (m, n, k), (shape, d, a, b, _) = sizes_of(form), form.split(".")
    word, letter, bits = ("double", "d", 64) if a == "f64" else ("unsigned", "r", 32)
    counts = {"c": m * n * bits_of(d), "a": m * k * bits_of(a), "b": n * k * bits_of(b)}
    counts = {name: total // 32 // bits for name, total in counts.items()}
    numbers = iter(range(99))
    lists = {name: "{" + ", ".join(f"%{next(numbers)}" for _ in range(count)) + "}" for name, count in counts.items()}
    bound = {
        name: ", ".join(
            f'"{"+" * (name == "c")}{letter}"((({word}*){name})[threadIdx.x * {count} + {i}])' for i in range(count)
        )
        for name, count in counts.items()
    }
    text = "mma.sync.aligned.{0}.row.col{1} {c}, {a}, {b}, {c};".format(shape, form.removeprefix(shape), **lists)
    statement = 'asm("{0}" : {c} : {a}, {b});'.format(text, **bound)
    return f"__global__ void mma{number}(void* a, void* b, void* c) {{ {statement} }}"


WMMA = {
    "16, 16, 16, half, half, float": (f16, f32),
    "32, 8, 16, half, half, half": (f16, f16),
    "8, 32, 16, half, half, float": (f16, f32),
    "8, 32, 16, __nv_bfloat16, __nv_bfloat16, float": (bf16, f32),
    "32, 8, 16, signed char, signed char, int": (i8, i32),
    "16, 16, 8, float, precision::tf32, float": (f32, f32),
    "8, 8, 4, double, double, double": (f64, f64),
}
WMMA_SOURCE = r"""
#include <mma.h>
#include <cuda_bf16.h>
using namespace nvcuda::wmma;

// c = 2 * (a @ b + a @ b) + c, with each factor read once in each layout. Every stride is 32.
template <int M, int N, int K, class Stored, class Factor, class Sum>
__global__ void product(const Stored* a, const Stored* b, Sum* c) {
    fragment<matrix_a, M, N, K, Factor, row_major> a_rows;
    fragment<matrix_a, M, N, K, Factor, col_major> a_columns;
    fragment<matrix_b, M, N, K, Factor, row_major> b_rows;
    fragment<matrix_b, M, N, K, Factor, col_major> b_columns;
    fragment<accumulator, M, N, K, Sum> sums, given;
    load_matrix_sync(a_rows, a, 32), load_matrix_sync(a_columns, a + 1024, 32);
    load_matrix_sync(b_rows, b, 32), load_matrix_sync(b_columns, b + 1024, 32);
    load_matrix_sync(given, c + 1024, 32, mem_col_major);
    fill_fragment(sums, Sum(0));
    mma_sync(sums, a_rows, b_columns, sums);
    mma_sync(sums, a_columns, b_rows, sums);
    for (int k = 0; k < sums.num_elements; ++k) sums.x[k] = Sum(2) * sums.x[k] + given.x[k];
    store_matrix_sync(c, sums, 32, mem_row_major);
}
"""


@pytest.fixture(scope="module")
def kernels():
    source = WMMA_SOURCE + "\n".join(mma_kernel(*each) for each in enumerate(FORMS))
    return RawModule(code=source, name_expressions=[f"product<{each}>" for each in WMMA]).get_function


@pytest.mark.parametrize("form", FORMS)
def test_mma(run, kernels, form):
    (m, n, k), (_, d, a_kind, b_kind, _) = sizes_of(form), form.split(".")
    rng = np.random.default_rng(0)
    a, b, c = (
        rng.integers(-4 * (t[0] != "u"), 5, size) for t, size in [(a_kind, (m, k)), (b_kind, (n, k)), (d, (m, n))]
    )
    sums = dealt(c, d, run=2)
    run(kernels(f"mma{FORMS.index(form)}"), (1,), (32,), (dealt(a, a_kind), dealt(b, b_kind), sums))
    np.testing.assert_array_equal(sums, dealt(a @ b.T + c, d, run=2))


@pytest.mark.parametrize("arguments", WMMA)
def test_wmma(run, kernels, arguments):
    (m, n, k), (stored, total) = map(int, arguments.split(", ")[:3]), WMMA[arguments]
    a, b, c = np.random.default_rng(0).integers(-3, 4, (3, 32, 32))
    given = [np.stack([each, each.T]).astype(dtype) for each, dtype in [(a, stored), (b, stored), (c, total)]]
    aligned = [np.empty(each.size + 32, each.dtype) for each in given]
    aligned = [each[-each.ctypes.data % 32 // each.itemsize :][:2048].reshape(2, 32, 32) for each in aligned]
    for to, values in zip(aligned, given, strict=True):
        to[...] = values
    run(kernels(f"product<{arguments}>"), (1,), (32,), aligned)
    c[:m, :n] += 4 * a[:m, :k] @ b[:k, :n]
    np.testing.assert_array_equal(aligned[2][0], c)


@pytest.mark.cpu
def test_a_matrix_operation_needs_a_whole_warp(kernels):
    with pytest.raises(LaunchError, match="needs all 32 lanes"):
        kernels("mma0")((1,), (31,), tuple(np.zeros((3, 128), u32)))
