"""torch's allocator behind ZEROS, NEW_LIKE, computed axes and reductions."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from ..test_outputs import diff, shifted, tally
from ..test_reduction import LARGE, total

pytestmark = pytest.mark.cpu


def test_channels_last_in_gives_channels_last_out():
    x = torch.rand(2, 3, 4, 5).to(memory_format=torch.channels_last)
    out = shifted(x, 1)
    assert out.is_contiguous(memory_format=torch.channels_last)
    assert torch.equal(out, x + 1) and not out._is_view()


def test_zeros_stay_cleared_when_a_bound_tensor_moves():
    x = torch.tensor([2, 0, 2], dtype=torch.int32)
    bound = tally.bind(x, 3)
    assert [[each.tolist() for each in bound()] for _ in range(2)] == [[[1, 0, 2], 4, [0] * 4]] * 2
    x.set_(torch.tensor([1], dtype=torch.int32))
    assert [each.tolist() for each in bound()] == [[0, 1, 0], 1, [0] * 4]


def test_computed_and_reduced_outputs_are_tensors():
    assert torch.equal(diff(torch.tensor([1.0, 4, 9])), torch.tensor([3.0, 5]))
    assert torch.equal(total(torch.ones(LARGE)), torch.tensor(float(LARGE)))


def test_an_operator_computes_its_axes_from_symbols():
    traced = make_fx(diff.torch_op("cubepack_tests::diff"), tracing_mode="symbolic")(torch.ones(2, 5))
    *_, call, _ = traced.graph.nodes
    assert call.meta["val"].shape == (2, 4)
    assert traced(torch.tensor([[1.0, 4, 9]])).tolist() == [[3, 5]]


def test_a_jax_operator_computes_its_axes():
    jax = pytest.importorskip("jax")
    assert diff.jax_op()(jax.numpy.array([1.0, 4, 9])).tolist() == [3, 5]
