"""Timing and tuning with torch's tensors."""

from typing import Literal

import torch

from cubepack import NEW, ZEROS, Const, In, InOut, Out, elementwise, kernel
from cubepack.symbols import K, N, T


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


def test_an_operator_leaves_out_the_scratch_outputs_whose_shapes_depend_on_the_winner():
    @kernel(grid=1, block="PARTS", axes={"K": "PARTS"})
    def total(x: In[T, N], PARTS: Const[int], partials: InOut[T, K] = ZEROS, out: Out[T, Literal[1]] = NEW) -> str:
        return """
        for (Index at = UNIT_POS; at < N; at += PARTS) partials(UNIT_POS) += x(at);
        __syncthreads();
        if (UNIT_POS == 0) {
            out(0) = 0;
            for (int part = 0; part < PARTS; ++part) out(0) += partials(part);
        }
        """

    tuned = total.autotune({"PARTS": (2, 8)}, key="N", scratch=("partials",))
    operator = tuned.torch_op("cubepack_tests::total", backward=lambda grad, x, *, out: grad.expand_as(x))
    assert str(operator._schema) == "cubepack_tests::total(Tensor x) -> Tensor"
    for function in (operator, torch.compile(lambda x: operator(x), backend="aot_eager", fullgraph=True)):
        x = torch.arange(20.0, requires_grad=True)
        assert (out := function(x)).tolist() == [190]
        assert torch.autograd.grad(3 * out, x)[0].tolist() == [3] * 20
