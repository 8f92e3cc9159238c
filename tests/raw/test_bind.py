"""Bound raw launches."""

import gc
import weakref

import numpy as np
import pytest

import cubepack

from .sources import AXPY, FLOAT4, PARTICLE, RECORDS

f32 = np.float32


def test_updates_reach_a_batch(backend):
    def run(x, y):
        bound = cubepack.RawKernel(AXPY, "axpy").bind(1, 4, (1, x, y, 3))
        batch = cubepack.Batch([bound, bound])
        batch()
        bound.update({0: 10.0, 3: 2}, grid=(2,), block=1)
        batch()
        bound.update({0: 100}, args=(0, None, y, 1))
        bound()

    y = np.zeros(3, f32)
    backend.run(run, np.array([1, 2, 3], f32), y)
    assert y.tolist() == [122, 44, 6]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({4: 1}, r"no args\[4\]"),
        ({-1: 1}, r"no args\[-1\]"),
        ({"a": 1}, "no argument 'a'"),
        ({3: 0.5}, "float"),
    ],
)
def test_a_refused_update_changes_nothing(changes, message):
    y = np.zeros(1, f32)
    bound = cubepack.RawKernel(AXPY, "axpy").bind(1, 1, (1, None, y, 1))
    with pytest.raises(TypeError, match=message):
        bound.update({0: 5, **changes})
    bound()
    assert y.tolist() == [1]


def test_a_record_keeps_the_value_it_was_bound_with():
    one, out = np.array([(2, 3, (0, 4))], PARTICLE), np.zeros(4)
    args = [one[0], np.zeros(1, FLOAT4), np.zeros(2, PARTICLE), np.zeros(1), np.zeros(4)]
    bound = cubepack.RawKernel(RECORDS, "records").bind(1, 1, args)
    one["mass"] = 100
    bound.update({4: out})
    bound()
    assert out[0] == 10


def test_arrays_are_held_until_they_are_replaced():
    y = np.zeros(1, f32)
    bound, alive = cubepack.RawKernel(AXPY, "axpy").bind(1, 1, [1, None, y, 1]), weakref.ref(y)
    del y
    gc.collect()
    assert alive() is not None
    bound.update({2: np.zeros(1, f32)})
    assert alive() is None
