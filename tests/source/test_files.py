"""Kernels whose code is in files, and what their preambles see."""

import enum
import logging

import numpy as np
import pytest

from cubepack import CompileError, Const, Kernel, Out, f32, i32, i64, kernel
from cubepack.symbols import T


def first_value(backend, function, *args, dtype=i32):
    backend.run(function, out := np.zeros(1, dtype), *args)
    return out[0]


def test_a_body_and_a_preamble_include_their_neighbours(backend, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "seven.cuh").write_text("#pragma once\n__device__ int seven() { return 7; }\n")
    (tmp_path / "lib" / "preamble.cu").write_text('#include "seven.cuh"\n')
    (tmp_path / "twice.cuh").write_text("template <class V> __device__ V twice(V v) { return FACTOR * v; }\n")
    (tmp_path / "store.inc").write_text("out[0] = twice(seven()) + std::numeric_limits<signed char>::max();\n")
    (tmp_path / "body.cu").write_text(
        '/* A comment\n#include "none.h" */\n#include <limits>\n#define FACTOR 2\n#if 1\n#include "twice.cuh"\n#endif\n'
        '#include "store.inc"\nout[0] += 1000 * __LINE__;\n'
    )
    k = Kernel("k", {"out": Out[i32]}, tmp_path / "body.cu", preamble=tmp_path / "lib" / "preamble.cu", grid=1, block=1)
    assert first_value(backend, k) == 9000 + 14 + 127


def test_a_folder_whose_files_are_not_included_hides_no_header(backend, tmp_path):
    (tmp_path / "assert.h").write_text("#error not this one\n")
    (tmp_path / "body.cu").write_text("#include <assert.h>\nout[0] = 3;")
    assert first_value(backend, Kernel("k", {"out": Out[i32]}, tmp_path / "body.cu", grid=1)) == 3


def test_once_one_variant_has_an_edited_header_all_have(backend, tmp_path):
    header = tmp_path / "value.cuh"
    k = Kernel(
        "k", {"out": Out[T]}, "out[0] = value;", preamble='#include "value.cuh"', include_dirs=[tmp_path], grid=1
    )
    header.write_text("constexpr int value = 1;")
    assert first_value(backend, k) == 1
    header.write_text("constexpr int value = 2;")
    assert [first_value(backend, k, dtype=dtype) for dtype in (i64, i32)] == [2, 2]


def test_a_preamble_sees_the_constants(backend):
    Sign = enum.Enum("Sign", {"Plus": 1, "Minus": -1})
    preamble = """
    struct Tile { int cells[TILE]; };
    template <int TILE> __device__ int hidden() { return TILE; }
    __device__ int signed_size() { return int(SIGN) * int(sizeof(Tile)) + hidden<1000>(); }
    """
    params = {"out": Out[i32], "TILE": Const[int], "SIGN": Const[Sign]}
    k = Kernel("k", params, "out[0] = signed_size();", preamble=preamble, grid=1)
    assert [first_value(backend, k, 3, Sign.Plus), first_value(backend, k, 5, Sign.Minus)] == [1012, 980]


def test_a_preamble_keeps_the_names_that_it_shares_with_constants(backend):
    preamble = """
    constexpr int TILE = 100;
    enum { FIRST = 20 };
    __device__ int own() { float2 pair = {}; return TILE + FIRST + min(3, 4) + int(pair.x); }
    """
    params = {"out": Out[i32], **dict.fromkeys(("TILE", "FIRST", "min", "float2"), Const[int])}
    k = Kernel("k", params, "out[0] = own() + 1000 * (TILE + FIRST + min + float2);", preamble=preamble, grid=1)
    assert first_value(backend, k, 1, 1, 1, 1) == 4123


def test_a_cell_that_is_run_again_does_not_compile_again(backend, caplog):
    cell = f'@kernel(grid=1)\ndef k(out: Out[i32]):\n    return "out[0] = 5; // {backend.name}"'
    for number in (3, 4):
        exec(compile(cell, f"<ipython-input-{number}-0123456789ab>", "exec"), names := dict(globals()))
        caplog.clear()
        with caplog.at_level(logging.DEBUG, "cubepack"):
            assert first_value(backend, names["k"]) == 5
    assert not caplog.records


def test_a_shuffle_under_over_says_what_to_do(backend):
    @kernel(over="out")
    def total(out: Out[f32]):
        return "out[i] = __shfl_down_sync(~0u, 1.0f, 1);"

    with pytest.raises(
        CompileError, match=r"(?s)test_files.py:\d+: .*warp operation.*give the kernel grid= and block="
    ):
        first_value(backend, total, dtype=f32)
