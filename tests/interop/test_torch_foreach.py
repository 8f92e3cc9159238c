"""`foreach` on torch's tensors."""

import pytest
import torch

from cubepack import NEW, In, Out, elementwise
from cubepack.symbols import T


@elementwise
def double(x: In[T], out: Out[T] = NEW):
    return "out = 2 * x;"


def test_autograd_hears_of_the_write_to_every_member():
    saved = [torch.ones(n) for n in (3, 4, 5)]
    losses = [(torch.ones(len(each), requires_grad=True) * each).sum() for each in saved]
    double.foreach(saved, saved)
    assert [each.tolist() for each in double.foreach(saved)] == [[4] * n for n in (3, 4, 5)]
    for loss in losses:
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
