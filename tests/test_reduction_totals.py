"""`finish=` sees the true total of integers, as NumPy's sum gives it."""

import numpy as np
import pytest

from cubepack import NEW, In, Out, bool_, f32, i32, reduction, u8
from cubepack.backends.revisions import fault_in
from cubepack.kernels.recipes import KernelRecipe
from cubepack.symbols import T


@reduction(combine="a + b", identity="0", finish="out = a / count;")
def mean(x: In[T], out: Out[T] = NEW) -> str:
    return "x"


@pytest.mark.parametrize(("value", "dtype"), [(200, u8), (-2_000_000_000, i32)])
def test_a_mean_of_integers_does_not_wrap(backend, value, dtype):
    for size in (4, 300_000):
        assert backend.run(mean, np.full(size, value, dtype)) == value


def test_bools_are_counted(backend):
    @reduction(combine="a + b", identity="0", finish="most = 2 * a > count;")
    def majority(x: In[T], most: Out[bool_] = NEW) -> str:
        return "x"

    votes = np.array([[0.5, 0.5, 0], [7, 0, 0]], "f4")
    assert backend.run(majority, votes, axis=1).tolist() == [True, False]


def test_a_finish_written_for_the_outputs_type_still_compiles(backend):
    @reduction(combine="a + b", identity="0", finish="out = min(max(a, 0), 255); root = sqrtf(abs(a));")
    def clipped(x: In[i32], out: Out[i32] = NEW, root: Out[i32] = NEW) -> str:
        return "x"

    assert list(backend.run(clipped, np.full(4, 100, i32))) == [255, 20]


def test_a_sum_that_is_only_stored_wraps_as_numpys_does(backend):
    @reduction(combine="a + b", identity="0", finish="out = a;")
    def checksum(x: In[u8], out: Out[u8] = NEW) -> str:
        return "x"

    x = np.full(4, 200, u8)
    assert backend.run(checksum, x) == x.sum(dtype=u8)


@pytest.mark.parametrize(("dtype", "is_refused"), [(np.int16, True), (f32, False)])
def test_an_earlier_releases_mean_of_integers_is_refused(dtype, is_refused, monkeypatch):
    recipes, load = [], KernelRecipe.load
    monkeypatch.setattr(KernelRecipe, "load", lambda self, *given: recipes.append(self) or load(self, *given))
    assert mean(np.ones(4, dtype)) == 1
    assert bool(fault_in(0, False, recipes[0].written(), ("variant",), {"log": ""})) == is_refused
