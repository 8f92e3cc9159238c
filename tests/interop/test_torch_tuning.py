"""Timing and tuning with torch's tensors."""

import torch

from cubepack import NEW, Const, In, InOut, Out, elementwise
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


def test_a_tuned_kernel_is_an_operator():
    @elementwise(block="THREADS")
    def scaled(x: In[T], THREADS: Const[int], by: Const[int], out: Out[T] = NEW) -> str:
        return "out = by * x;"

    operator = scaled.autotune({"THREADS": (32, 64)}).torch_op("cubepack_tests::tuned_scaled")
    assert operator(torch.ones(3), 4).tolist() == [4] * 3
    assert operator(torch.ones(3, device="meta"), by=4).shape == (3,)
