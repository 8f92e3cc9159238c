"""`l2norm(x)` divides each row of a tensor by its length."""

from pathlib import Path

import torch

import cubepack

from . import kernels

BUNDLE = Path(__file__).with_name("kernels.cubepack")
if BUNDLE.exists():
    cubepack.load(BUNDLE)

backward_op = kernels.backward.torch_op("l2norm::backward")


def _gradient(
    grad: torch.Tensor, _: torch.Tensor, x: torch.Tensor, eps: float, *, out: torch.Tensor, scales: torch.Tensor
) -> torch.Tensor:
    return backward_op(grad, out, scales)  # type: ignore[no-any-return]


forward_op = kernels.forward.torch_op("l2norm::forward", backward=_gradient)


def l2norm(x: torch.Tensor, eps: float = 1e-12) -> torch.Tensor:
    return forward_op(x, eps)[0]  # type: ignore[no-any-return]
