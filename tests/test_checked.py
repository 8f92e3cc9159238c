import numpy as np
import pytest

from cubepack import In, Kernel, Out, f32, kernel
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
