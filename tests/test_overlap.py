import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from cubepack import In, InOut, Kernel, Out, elementwise, f32, kernel, u8
from cubepack.symbols import T


@kernel(over="out")
def copy(x: In[T], out: Out[T]):
    return "out[i] = x[i];"


@elementwise
def add_into(total: InOut[T], x: In[T]):
    return "total += x;"


def test_views_that_share_no_element_do_not_overlap(backend):
    a = np.arange(6, dtype=f32)
    backend.run(copy, a[::2], a[1::2])
    assert a.tolist() == [0, 0, 2, 2, 4, 4]


def test_out_overlaps_nothing_but_inout_may(backend):
    a = np.arange(4, dtype=f32)
    for x, out in [(a, a), (a[:3], a[1:])]:
        with pytest.raises(ValueError, match="out is an output, but overlaps x"):
            backend.run(copy, x, out)
    backend.run(Kernel("square", {"x": In[T], "y": InOut[T]}, "y[i] *= x[i];", over="y"), a, a)
    assert a.tolist() == [0, 1, 4, 9]


def test_elementwise_takes_the_very_same_view_only(backend):
    a = np.arange(4, dtype=f32).reshape(2, 2)
    backend.run(add_into, a.T, a.T)
    for x in (a.T, a[0], a[::-1]):
        with pytest.raises(ValueError, match="total is an output, but overlaps x"):
            backend.run(add_into, a, x)
    assert a.tolist() == [[0, 2], [4, 6]]


@pytest.mark.parametrize("strides", [(0, 4), (4, 4)])
def test_an_output_must_not_overlap_itself(backend, strides):
    a = np.zeros(8, f32)
    with pytest.raises(ValueError, match="overlaps itself"):
        backend.run(add_into, as_strided(a, (2, 3), strides), 1.0)
    assert not a.any()


def addresses(view):
    offsets = np.tensordot(view.strides, np.indices(view.shape), 1).ravel()
    return (view.ctypes.data + offsets[:, None] + np.arange(view.itemsize)).ravel().tolist()


def test_random_strides_agree_with_counting_addresses():
    rng, memory, refused = np.random.default_rng(0), np.zeros(400, f32), 0
    probe = Kernel("probe", {"x": In[u8], "out": Out[f32]}, "", grid=1)
    for _ in range(1500):
        x = as_strided(memory.view(u8)[rng.integers(700, 900) :], rng.integers(1, 4, 2), rng.integers(-30, 30, 2))
        out = as_strided(memory[200:], rng.integers(1, 4, 3), 4 * rng.integers(-12, 12, 3))
        written = addresses(out)
        if len(set(written)) < len(written) or set(written) & set(addresses(x)):
            refused += 1
            with pytest.raises(ValueError, match="but overlaps"):
                probe.pack(x, out)
        else:
            probe.pack(x, out)
    assert 200 < refused < 1300


def test_an_overlap_is_found_among_many_outputs():
    many = Kernel("many", {f"out{k}": Out[f32] for k in range(40)}, "", grid=1)
    rows = list(np.zeros((40, 4), f32)[::-1])
    many.pack(*rows)
    with pytest.raises(ValueError, match=r"out(7|39) is an output, but overlaps out(7|39)"):
        many.pack(*rows[:39], rows[7][1:])
