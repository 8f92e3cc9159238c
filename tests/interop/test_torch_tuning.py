"""Timing and tuning with torch's tensors."""

import torch

from cubepack import NEW, InOut, Out, elementwise
from cubepack.symbols import T


@elementwise
def halve(x: InOut[T], before: Out[T] = NEW) -> str:
    return "before = x; x = x / 2;"


def test_autograd_hears_of_the_one_call_and_of_no_trial():
    x, tuned = torch.ones(5, dtype=torch.bfloat16), halve.autotune({"block": (32, 64)})
    version = x._version
    assert halve.time(x) > 0 and tuned.best(x)["block"] in (32, 64)
    assert x._version == version
    assert tuned(x).tolist() == [1] * 5 and x.tolist() == [0.5] * 5 and x._version > version
