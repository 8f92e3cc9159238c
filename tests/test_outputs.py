"""Outputs that a call allocates: computed axes, ZEROS, NEW_LIKE and rank 0."""

import itertools
import pickle
from typing import Annotated

import numpy as np
import pytest

from cubepack import NEW, NEW_LIKE, ZEROS, Batch, In, InOut, Out, elementwise, f32, i32, kernel
from cubepack.symbols import K, Lead, M, N, T


@kernel(over="out", axes={"K": "N - 1"})
def diff(x: In[T, *Lead, N], out: Out[T, *Lead, K] = NEW):
    return "auto [r, c] = pos; if (c < K) out(r, c) = x(r, c + 1) - x(r, c);"


@kernel(over="x", axes={"M": "K + 1", "K": "bins"})
def tally(x: In[i32, N], bins: int, counts: InOut[i32, K] = ZEROS, total: InOut[i32, *tuple[()]] = ZEROS,
          spare: Out[i32, M] = ZEROS):  # fmt: skip
    return "atomicAdd(&counts(x(i)), 1); atomicAdd(&total(), x(i));"


@elementwise
def shifted(x: In[T], bias: In[T], out: Out[T] = NEW_LIKE):
    return "out = x + bias;"


def listed(arrays, backend=None):
    return [(backend.numpy(array) if backend else array).tolist() for array in arrays]


def test_a_computed_axis_sizes_an_output_and_is_an_index_in_the_body(backend):
    x = np.arange(30, dtype=f32).reshape(2, 3, 5) ** 2
    np.testing.assert_array_equal(backend.run(diff, x), np.diff(x))
    assert backend.run(diff, x[..., :1]).shape == (2, 3, 0)


def test_a_computed_axis_is_checked_against_an_output_that_is_passed(backend):
    x, out = np.ones((2, 3, 5), f32), np.full((2, 3, 5), 7, f32)
    with pytest.raises(ValueError, match=r"diff\(\): out.shape\[2\] is 5, but K = N - 1 is 4"):
        backend.run(diff, x, out)
    assert (out == 7).all()
    backend.run(diff, x, out[..., 1:])
    assert out[0, 0].tolist() == [7, 0, 0, 0, 0]


def test_a_negative_axis_is_refused(backend):
    for given in ((), (np.ones(0, f32),)):
        with pytest.raises(ValueError, match=r"diff\(\): the axis K = 'N - 1' is -1, but cannot be negative; N = 0"):
            backend.run(diff, np.ones(0, f32), *given)


@pytest.mark.cpu
@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({"Q": "N"}, "axes names 'Q', which is not"),
        ({"K": "Q"}, "uses Q, which is not an axis"),
        ({"K": "N", "N": "K"}, "K depends on itself"),
        ({"K": "out.size"}, "may not have been allocated"),
        ("N - 1", "axes must be a dict"),
    ],
)
def test_axes_that_cannot_be_computed_are_refused_at_decoration(axes, message):
    def sized(x: In[T, N], out: Out[T, K] = NEW):
        return ""

    with pytest.raises((TypeError, ValueError), match=message):
        kernel(over="out", axes=axes)(sized)


@pytest.mark.cpu
def test_a_default_that_does_not_suit_its_parameter_is_refused():
    def cleared_input(x: In[T] = ZEROS):
        return ""

    def uncleared_update(x: InOut[T] = NEW_LIKE):
        return ""

    def two_orders(x: In[T], out: Annotated[Out[T], "C"] = NEW_LIKE):
        return ""

    for function in (cleared_input, uncleared_update, two_orders):
        with pytest.raises(TypeError, match=r"defaults to|cannot default to"):
            kernel(function)


def test_zeros_are_cleared_but_a_passed_output_is_added_to(backend):
    x = i32([2, 0, 2])
    for _ in range(2):
        assert listed(backend.run(tally, x, 3)) == [[1, 0, 2], 4, [0, 0, 0, 0]]
    assert listed(backend.run(tally, x, 3, i32([5, 5, 5]), np.array(1, i32)))[:2] == [[6, 5, 7], 5]
    with pytest.raises(ValueError, match="total has rank 1, but must have rank 0"):
        backend.run(tally, x, 3, total=i32([1]))


def test_zeros_are_cleared_when_there_is_nothing_to_launch(backend):
    x = backend.array(i32([]))
    bound = tally.bind(x, 3)
    for launch in (bound, Batch([bound]), lambda: tally(x, 3)):
        held = bound()
        spoil(backend, held[0])
        assert backend.numpy((launch() or held)[0]).tolist() == [0, 0, 0]


def spoil(backend, array):
    if backend.name == "cpu":
        array[...] = 9
    else:
        array.set(np.full(array.shape, 9, array.dtype))


def test_a_bound_launch_clears_what_it_allocated_every_time(backend):
    bound = tally.bind(backend.array(i32([2, 0, 2])), 3)
    counts, _, spare = bound()
    for launch in (bound, Batch([bound], repeat=2)):
        for x in ([1, 1], [0]):
            bound.update(x=backend.array(i32(x)))
            spoil(backend, spare)
            launch()
            assert backend.numpy(spare).tolist() == [0] * 4
            assert not backend.executes or backend.numpy(counts).tolist() == np.bincount(x, minlength=3).tolist()
    own = backend.array(i32([1, 2, 3, 4]))
    bound.update(spare=own)
    bound()
    assert backend.numpy(own).tolist() == [1, 2, 3, 4]


@pytest.mark.gpu
def test_a_captured_graph_clears_on_each_replay(cuda):
    import cupy

    x, stream = cuda.array(i32([2, 0, 2])), cupy.cuda.Stream(non_blocking=True)
    tally(x, 3)
    with stream:
        stream.begin_capture()
        outputs = tally(x, 3)
        graph = stream.end_capture()
        graph.launch()
        graph.launch()
        assert listed(outputs, cuda) == [[1, 0, 2], 4, [0, 0, 0, 0]]


@pytest.mark.cpu
def test_foreach_clears_only_the_outputs_that_it_allocates():
    @elementwise
    def add(x: In[T], out: InOut[T] = ZEROS):
        return "out += x;"

    x = f32([1, 2])
    assert listed(add.foreach([x] * 3, [ZEROS, f32([5, 5]), ZEROS])) == [[1, 2], [6, 7], [1, 2]]


def test_new_like_has_the_axis_order_of_the_first_input(backend):
    for order in itertools.permutations(range(3)):
        x = np.arange(48, dtype=f32).reshape(2, 6, 4)[:, ::-2].transpose(order)
        out = backend.run(shifted, x, np.ones(1, f32))
        np.testing.assert_array_equal(out, x + 1)
        assert out.strides == np.empty_like(x).strides


@pytest.mark.cpu
def test_new_like_is_in_c_order_where_the_input_gives_none():
    column = np.ones((3, 1), f32)
    assert shifted(np.broadcast_to(column, (3, 4)), 1).flags.c_contiguous
    assert shifted(np.ones((4, 3), f32).T, np.ones((2, 3, 4), f32)).flags.c_contiguous
    assert shifted(1, np.ones((4, 3), f32).T).flags.f_contiguous
    assert shifted(np.ones((4, 3), f32).T, 1, NEW).flags.c_contiguous


@pytest.mark.cpu
def test_each_survives_pickling():
    @kernel(grid=1, block=1)
    def first(x: In[T, N], out: Out[T, *tuple[()]] = NEW):
        return "out() = x(0);"

    kernels = diff, tally, shifted, first
    new_diff, new_tally, new_shifted, new_first = pickle.loads(pickle.dumps(kernels))
    assert new_diff(f32([1, 4, 9])).tolist() == [3, 5]
    assert listed(new_tally(i32([1]), 2)) == [[0, 1], 1, [0, 0, 0]]
    assert new_shifted(np.ones((4, 3), f32).T, 1).flags.f_contiguous
    assert new_first(f32([4, 5])).tolist() == 4
