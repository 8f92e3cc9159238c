"""@elementwise on arrays whose axes lie in other orders than C's, and in different ones."""

import dataclasses
import itertools
import re

import numpy as np
import pytest

from cubepack import AddressType, Dialect, In, InOut, KernelLauncher, Out, bool_, c64, elementwise, f16, f32, i64, u32
from cubepack.symbols import T

from .backends import DeviceBackend
from .views import base_after_writing, random_view


@elementwise
def add(x: In[T], y: In[T], out: Out[T]):
    return "out = x + y;"


@elementwise
def tally(x: In[f32], total: InOut[f32], where: Out[i64]):
    return "total += x; where = i;"


def laid_out(shape, order, dtype=f32):
    """0, 1, 2, ... in C order, stored with the axis `order[0]` outermost."""
    values = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
    return values.transpose(order).copy().transpose(np.argsort(order))


def route_of(kernel, *args):
    return re.search(r"walk = (.+?),", kernel.explain(*args))[1]


def test_arrays_that_agree_run_as_contiguous_ones_do(backend):
    def lowered(shape, order):
        return add.lower(*(backend.array(laid_out(shape, order)) for _ in range(3)))

    assert lowered((5, 7), (1, 0)) == lowered((2, 3, 5, 7), (0, 2, 3, 1)) == lowered((35,), (0,))
    x, y, out = (laid_out((2, 3, 5, 7), (0, 2, 3, 1)) for _ in range(3))
    backend.run(add, x, y, out)
    np.testing.assert_array_equal(out, 2 * x)


@pytest.mark.cpu
def test_arrays_are_tiled_only_where_they_run_along_different_long_axes():
    c, f = laid_out((9, 20), (0, 1)), laid_out((9, 20), (1, 0))
    out = np.empty_like(f)
    assert route_of(add, c, f, out) == "tiled rank 2"
    assert route_of(add, f, f[:, :1], out) == "dense rank 2"
    assert route_of(add, c[:7], f[:7], out[:7]) == "strided rank 2"
    last, first = laid_out((2, 8, 3, 3), (0, 2, 3, 1)), laid_out((2, 8, 3, 3), (0, 1, 2, 3))
    assert route_of(add, last, last, first) == "tiled rank 3"


@pytest.mark.parametrize("shape", [(17, 36), (9, 1, 8, 12)])
def test_i_counts_in_c_order_whatever_the_layouts(backend, shape):
    orders = list(itertools.permutations(range(len(shape))))[:: 1 if len(shape) == 2 else 5]
    for read, written in itertools.product(orders, repeat=2):
        x, total, where = laid_out(shape, read), laid_out(shape, written), -laid_out(shape, written, i64)
        backend.run(tally, x, total, where)
        np.testing.assert_array_equal(total, 2 * x)
        np.testing.assert_array_equal(where, x)


def test_i_is_found_in_a_header(backend, tmp_path):
    (tmp_path / "place.h").write_text("#define PLACE i\n")

    @elementwise(preamble='#include "place.h"', include_dirs=[tmp_path])
    def number(out: Out[i64]):
        return "out = PLACE;"

    backend.run(number, out := np.zeros((2, 3), i64, order="F"))
    assert out.tolist() == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    ("ty", "address_type"), [(f16, AddressType.U32), (c64, AddressType.U64), (bool_, AddressType.U32)]
)
def test_random_views_that_are_large_enough_to_tile(backend, ty, address_type):
    rng, kernel, routes = np.random.default_rng(3), add.using(address_type=address_type), set()
    for _ in range(25):
        shape = tuple(rng.choice([8, 9, 16, 23, 33, 70], 2))
        x, y, out = random_view(rng, shape, ty), random_view(rng, shape, ty), random_view(rng, shape, ty, writable=True)
        expected = base_after_writing(out, x + y)
        backend.run(kernel, x, y, out)
        assert out.base.tobytes() == expected.tobytes()
        routes.add(route_of(kernel, x, y, out))
    assert "tiled rank 2" in routes


@pytest.mark.parametrize("geometry", [(1, 1), (3, 33), ((2, 3, 2), (5, 2, 3)), (400, 64)])
def test_any_grid_visits_each_element_once(backend, geometry):
    for shape, order in [((67, 35), (1, 0)), ((1027,), (0,)), ((1,), (0,))]:
        x, total, where = laid_out(shape, order), np.ones(shape, f32), np.zeros(shape, i64)
        backend.run(tally[geometry], x, total, where)
        np.testing.assert_array_equal(total, x + 1)
        np.testing.assert_array_equal(where, x)


def test_a_tiled_output_may_be_an_input(backend):
    x, y = laid_out((19, 21), (1, 0)), laid_out((19, 21), (0, 1))
    backend.run(add, x, y, x)
    np.testing.assert_array_equal(x, 2 * y)


@pytest.mark.cpu
@pytest.mark.parametrize("order", "CF")
def test_shapes_of_one_size_are_still_told_apart(order):
    out = np.zeros((4, 6), f32, order=order)
    for shape, message in [((6, 4), "does not broadcast"), ((24,), "does not broadcast"), ((1, 4, 6), "never")]:
        with pytest.raises(ValueError, match=message):
            add(out + 1, np.ones(shape, f32), out)
    with pytest.raises(ValueError, match=r"total has shape \(1, 6\).*never broadcast"):
        tally(out, np.zeros((1, 6), f32), out.astype(i64))
    assert not out.any()


@elementwise
def owner(x: In[f32], out: Out[f32]):
    return "out = ABSOLUTE_POS;"


def owners_on_the_cpu(x):
    """The thread that has each element in the GPU's variant."""
    out = np.full(x.shape, -1, f32)
    planned = owner.compile("sm_90", x, out).kernel
    launcher = KernelLauncher(AddressType.U32)
    for word in np.frombuffer(owner.pack(x, out), u32, 3):
        launcher.register_scalar(word, u32)
    launcher.register_tensor(x)
    launcher.register_tensor(out)
    launcher.launch(dataclasses.replace(planned, dialect=Dialect.CPU), 8)
    return out.astype(int)


@pytest.mark.parametrize("shape", [(64, 96), (67, 93)])
@pytest.mark.parametrize("itemsize", [2, 4, 8])
def test_tiles_touch_at_most_twice_the_fewest_sectors_on_both_sides(shape, itemsize):
    threads = owners_on_the_cpu(np.zeros(shape, f32, order="F"))
    for along_rows in (threads, threads.T):
        # A warp's k-th request has each thread's element in the k-th row of its square.
        rows, columns = np.indices(along_rows.shape).reshape(2, -1)
        requests = along_rows.ravel() // 32 * 8 + rows % 8
        assert len(set(zip(along_rows.ravel(), rows % 8, strict=True))) == threads.size
        sectors = (rows * along_rows.shape[1] + columns) * itemsize // 32
        fewest = np.ceil(np.bincount(requests) * itemsize / 32).sum()
        assert len(set(zip(requests, sectors, strict=True))) <= 2 * fewest


@pytest.mark.gpu
def test_the_cpu_gives_each_element_the_thread_that_a_gpu_does():
    x, out = np.zeros((67, 93), f32, order="F"), np.zeros((67, 93), f32)
    DeviceBackend().run(owner, x, out)
    np.testing.assert_array_equal(out, owners_on_the_cpu(x))
