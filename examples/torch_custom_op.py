"""A pair of kernels as a torch operator with a gradient, which works under torch.compile."""

from typing import Any

import torch

from cubepack import In, Out, Scalar, elementwise
from cubepack.symbols import T


@elementwise
def swish_forward(beta: Scalar[T], x: In[T], y: Out[T]) -> str:
    return "y = x / (1 + exp(-beta * x));"


@elementwise
def swish_backward(beta: Scalar[T], x: In[T], dy: In[T], dx: Out[T]) -> str:
    return r"""
    auto s = 1 / (1 + exp(-beta * x));
    dx = dy * s * (1 + beta * x * (1 - s));
    """


@torch.library.custom_op("example::swish", mutates_args=())
def swish(x: torch.Tensor, beta: float) -> torch.Tensor:
    y = torch.empty_like(x)
    swish_forward(beta, x, y)
    return y


# torch.compile traces the backward pass too, so that kernel also needs an operator.
@torch.library.custom_op("example::swish_gradient", mutates_args=())
def swish_gradient(x: torch.Tensor, beta: float, dy: torch.Tensor) -> torch.Tensor:
    dx = torch.empty_like(x)
    swish_backward(beta, x, dy, dx)
    return dx


def save(ctx: Any, inputs: tuple[torch.Tensor, float], output: torch.Tensor) -> None:
    x, ctx.beta = inputs
    ctx.save_for_backward(x)


def backward(ctx: Any, dy: torch.Tensor) -> tuple[torch.Tensor, None]:
    return swish_gradient(ctx.saved_tensors[0], ctx.beta, dy), None


swish.register_fake(lambda x, beta: torch.empty_like(x))
swish_gradient.register_fake(lambda x, beta, dy: torch.empty_like(x))
swish.register_autograd(backward, setup_context=save)


@torch.compile(fullgraph=True)
def loss(x: torch.Tensor) -> torch.Tensor:
    return torch.sum(swish(x.T, 1.5) ** 2)


if __name__ == "__main__":
    x = torch.randn(64, 48, device="cuda" if torch.cuda.is_available() else "cpu", requires_grad=True)
    ours, expected = loss(x), torch.sum((x * torch.sigmoid(1.5 * x)) ** 2)
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(torch.autograd.grad(ours, x), torch.autograd.grad(expected, x))
    print(f"the compiled value and gradient match torch's own on {x.device}")
