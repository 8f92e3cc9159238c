import re
from pathlib import Path
from typing import Literal

import numpy as np
import pytest

from cubepack import In, InOut, Kernel, Out, Vector, bool_, elementwise, f32, i32, kernel, u8
from cubepack.symbols import M, N


@kernel(grid=1, block=1, checked=True)
def probe(x: In[f32, M, N], out: Out[f32, N], r: int, c: int, k: int):
    return "out[k] = x(r, c) + 1;"


@pytest.mark.parametrize(
    ("r", "c", "k", "message"),
    [
        (2, 0, 0, r"index \(2, 0\) is out of bounds for x with shape \(2, 3\)"),
        (0, 3, 0, r"index \(0, 3\) is out of bounds for x"),
        (0, -1, 0, r"index \(0, -1\)"),
        (2**32, 0, 0, r"index \(4294967296, 0\)"),
        (0, 0, 3, r"index \(3,\) is out of bounds for out with shape \(3,\)"),
    ],
)
def test_a_miss_raises_and_touches_no_memory(backend, r, c, k, message):
    x, memory = np.full((2, 3), 4, f32), np.zeros(5, f32)
    with pytest.raises(IndexError, match=r"probe\(\): " + message):
        backend.run(probe, x, memory[1:4], r, c, k)
    assert not memory[[0, 4]].any()
    backend.run(probe, x, memory[1:4], 1, 2, 2)
    assert memory[3] == 5


def test_the_environment_turns_it_on(monkeypatch):
    monkeypatch.setenv("CUBEPACK_CHECKED", "1")
    with pytest.raises(IndexError):
        Kernel("past", {"out": Out[f32, N]}, "out(i + 1) = 1;", over="out")(np.zeros(2, f32))


def test_it_leaves_no_trace_when_off():
    args = np.zeros((2, 3), f32), np.zeros(3, f32), 0, 0, 0
    on, off = (probe.using(checked=checked).compile("sm_90", *args).ptx for checked in (True, False))
    assert "setp" in on
    assert "setp" not in off
    assert "cubepack_fault" not in off


def test_a_checked_launch_waits_and_another_does_not(recorder):
    import cupy

    args = cupy.empty((2, 3), f32), cupy.empty(3, f32), 0, 0, 0
    for checked in (True, False):
        probe.using(checked=checked)(*args)
        before = recorder.counters()
        probe.using(checked=checked)(*args)
        assert (recorder.counters() - before).synchronizations == checked


@kernel(grid=3, block=(2, 2), shared={"first": (i32, 4), "second": (i32, 4), "grid": (i32, "N", 3)}, checked=True)
def reach(x: In[i32, N], out: Out[i32, M], which: int, k: int):
    return r"""
    if (CUBE_POS != 2 || UNIT_POS != 3) return;
    const Index place[] = {k};
    second[3] = 5;
    if (which == 0) first[k] = 9;  // write
    if (which == 1) out(1) = 1 & grid[1][k];  // column
    if (which == 2) out(1) = grid[k][first[second[3] - 5] = 0];  // row
    if (which == 3) atomicAdd(&first[k], 1);  // pointer
    if (which == 4) out(1) = x(k);  // call
    if (which == 5) out(1) = x[k];  // flat
    if (which == 6) out(1) = x(place);  // position
    out(0) = second[3];
    """


def knows_callers_lines(backend):
    if backend.name == "cpu":
        return True
    from cuda.bindings import nvrtc

    return nvrtc.nvrtcVersion()[1] >= 13


@pytest.mark.parametrize(
    ("which", "k", "mark", "miss"),
    [
        (0, 7, "write", "(7,) is out of bounds for first with shape (4,)"),
        (0, -1, "write", "(-1,) is out of bounds for first with shape (4,)"),
        (1, 3, "column", "(1, 3) is out of bounds for grid with shape (2, 3)"),
        (2, 2, "row", "(2, 0) is out of bounds for grid with shape (2, 3)"),
        (3, 7, "pointer", "(7,) is out of bounds for first with shape (4,)"),
        (4, 2, "call", "(2,) is out of bounds for x with shape (2,)"),
        (5, 2, "flat", "(2,) is out of bounds for x with shape (2,)"),
        (6, 2, "position", "(2,) is out of bounds for x with shape (2,)"),
    ],
)
def test_a_miss_names_the_array_the_line_and_the_thread(backend, which, k, mark, miss):
    lines = Path(__file__).read_text().splitlines()
    (line,) = (number for number, text in enumerate(lines, 1) if text.endswith(f"// {mark}"))
    at = f", at test_checked.py:{line}"
    at = re.escape(at) if which < 4 or knows_callers_lines(backend) else f"({re.escape(at)})?"
    x, out = np.zeros(2, i32), np.zeros(2, i32)
    with pytest.raises(IndexError, match=re.escape(miss) + at + re.escape(", in block (2, 0, 0), thread (1, 1, 0)")):
        backend.run(reach, x, out, which, k)
    assert out[0] == 5
    backend.run(reach, x, out, which, 1)


def test_checked_shared_arrays_are_still_plain_arrays(backend):
    preamble = """
    template <class Ty> __device__ Ty head(const Ty* values) { return values[0]; }
    template <int Count> __device__ int length(int (&)[Count]) { return Count; }
    struct Holder { int tile[9]; };"""
    body = r"""
    static_assert(sizeof(tile) == 32 && sizeof tile[0] == 16 && sizeof(tile[0][0]) == 4);
    #define AT(r, c) tile[r][c]
    *reinterpret_cast<int4*>(tile) = make_int4(1, 2, 3, 4);
    *(int4*)&tile[1][0] = *(int4*)tile[0];  // tile[9]
    Holder holder{}, *held = &holder;
    holder.tile[8] = held->tile[7] + 1;
    row[0] = local[0] = listed[0] = pointer[0] = 6;
    { int local[9] = {}; local[8] = 1; int a = 0, listed[9] = {}; listed[8] = a; }
    out(0) = head(tile[1]) + length(tile[1]) + (&tile[1][4] - &tile[0][0]) + AT(1, 3) + holder.tile[8];
    out(1) = [row](int k) { return row[k]; }(0) + [&](int* pointer) { return pointer[8]; }(holder.tile);
    out(2) = true ? tile[0][1]:tile[0][2];"""
    shared = {"tile": (i32, 2, 4), "row": (i32, "N"), **dict.fromkeys(("local", "listed", "pointer"), (i32, 1))}
    plain = Kernel("plain", {"out": Out[i32, N]}, body, preamble=preamble, grid=1, block=1, shared=shared, checked=True)
    out = np.zeros(3, i32)
    backend.run(plain, out)
    assert out.tolist() == [18, 7, 2]


@pytest.mark.parametrize("extern", ["", "extern __shared__ int words[]; out(CUBE_POS, 2) = words[0];"])
def test_each_block_starts_with_poisoned_shared_memory(backend, extern):
    body = f"""
    __shared__ int total;
    atomicAdd(&total, 1);
    if (UNIT_POS == 0) {{ out(CUBE_POS, 1) = isnan(tile[2]); {extern} }}
    __syncthreads();
    out(CUBE_POS, 0) = total;
    tile[UNIT_POS] = 0;"""
    stale = Kernel("stale", {"out": Out[i32, M, N]}, body, grid="M", block=4, shared={"tile": (f32, 4)}, checked=True)
    for _ in range(3):
        out = np.zeros((40, 3), i32)
        backend.run(stale, out)
        assert (out == [3, 1, -bool(extern)]).all()


@elementwise
def negate(x: In[bool_], out: Out[bool_], count: Out[i32]):
    return "out = !x; count = x;"


@kernel(over="x")
def tally(x: In[bool_, N], y: InOut[bool_, N], packed: In[Vector[bool_, Literal[4]], N], out: Out[i32, M, N]):
    return r"""
    auto copy = packed[i / 4];
    const int seen[] = {x(i), !x[i], y(i), !y[i], packed[i / 4][i % 4], !copy[i % 4], x(i) == true, x(i) & y(i)};
    for (int k = 0; k < 8; ++k) out(k, i) = seen[k];
    """


def test_bytes_viewed_as_bool_are_true_or_false(backend):
    raw = np.array([0, 1, 4, 255] * 17, u8)
    flags, truth = raw.view(bool_), (raw != 0).astype(i32)
    negated, count = np.zeros(68, u8), np.zeros(68, i32)
    backend.run(negate, flags, negated.view(bool_), count)
    np.testing.assert_array_equal([negated, count], [1 - truth, truth])
    out = np.zeros((8, 68), i32)
    backend.run(tally, flags, flags.copy(), flags, out)
    np.testing.assert_array_equal(out, [truth, 1 - truth] * 3 + [truth] * 2)
    assert raw[3] == 255
