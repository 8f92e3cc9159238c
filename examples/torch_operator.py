"""A pair of kernels as a torch operator with a gradient, which works under torch.compile."""

import torch

from cubepack import NEW, In, Out, Scalar, elementwise
from cubepack.symbols import T


@elementwise
def swish_forward(x: In[T], beta: Scalar[T], y: Out[T] = NEW) -> str:
    return "y = x / (1 + exp(-beta * x));"


@elementwise
def swish_backward(dy: In[T], x: In[T], beta: Scalar[T], dx: Out[T] = NEW) -> str:
    return r"""
    auto s = 1 / (1 + exp(-beta * x));
    dx = dy * s * (1 + beta * x * (1 - s));
    """


# torch.compile traces the backward pass too, so that kernel also needs an operator.
swish = swish_forward.torch_op("example::swish", backward=swish_backward.torch_op("example::swish_backward"))


@torch.compile(fullgraph=True, dynamic=True)
def loss(x: torch.Tensor) -> torch.Tensor:
    return torch.sum(swish(x.T, 1.5) ** 2)


if __name__ == "__main__":
    for rows in (64, 80):
        x = torch.randn(rows, 48, device="cuda" if torch.cuda.is_available() else "cpu", requires_grad=True)
        ours, expected = loss(x), torch.sum((x * torch.sigmoid(1.5 * x)) ** 2)
        torch.testing.assert_close(ours, expected)
        torch.testing.assert_close(torch.autograd.grad(ours, x), torch.autograd.grad(expected, x))
    print(f"the compiled value and gradient match torch's own on {x.device}")
