"""Timing and tuning are hidden from autograd."""

import torch

from cubepack import NEW, In, Out, elementwise
from cubepack.symbols import T


@elementwise
def double(x: In[T], out: Out[T] = NEW) -> str:
    return "out = 2 * x;"


def test_a_tracked_input_marks_the_one_result_and_no_trial():
    x, out = torch.ones(3, requires_grad=True), torch.zeros(3)
    tuned = double.autotune({"block": (32, 64)})
    assert double.time(x, out) > 0 and tuned.best(x, out) and not out.requires_grad
    assert tuned(x).requires_grad and tuned(x).tolist() == [2] * 3
