"""An activation and a reduction as torch operators with gradients, which work under torch.compile."""

import torch

from cubepack import NEW, NEW_LIKE, In, Out, Scalar, elementwise, reduction
from cubepack.symbols import T


@elementwise
def swish_forward(x: In[T], beta: Scalar[T], y: Out[T] = NEW_LIKE) -> str:
    return "y = x / (1 + exp(-beta * x));"


@elementwise
def swish_backward(dy: In[T], x: In[T], beta: Scalar[T], dx: Out[T] = NEW_LIKE) -> str:
    return r"""
    auto s = 1 / (1 + exp(-beta * x));
    dx = dy * s * (1 + beta * x * (1 - s));
    """


@reduction(combine="a + b", identity="0")
def sum_of_squares(x: In[T], out: Out[T] = NEW) -> str:
    return "x * x"


def squares_backward(grad: torch.Tensor, x: torch.Tensor, axis: list[int] | None, keepdims: bool) -> torch.Tensor:
    going = range(x.ndim) if axis is None else [each % x.ndim for each in axis]
    return 2 * x * grad.reshape([1 if at in going else extent for at, extent in enumerate(x.shape)])


squares = sum_of_squares.torch_op("example::squares", backward=squares_backward)
# torch.compile traces the backward pass too, so that kernel also needs an operator.
swish = swish_forward.torch_op("example::swish", backward=swish_backward.torch_op("example::swish_backward"))


@torch.compile(fullgraph=True, dynamic=True)
def loss(x: torch.Tensor) -> torch.Tensor:
    return torch.mean(squares(swish(x.T, 1.5), axis=0))


if __name__ == "__main__":
    for rows in (64, 80):
        x = torch.randn(rows, 48, device="cuda" if torch.cuda.is_available() else "cpu", requires_grad=True)
        ours, expected = loss(x), torch.sum((x * torch.sigmoid(1.5 * x)) ** 2) / rows
        torch.testing.assert_close(ours, expected)
        torch.testing.assert_close(torch.autograd.grad(ours, x), torch.autograd.grad(expected, x))
    print(f"the compiled value and gradient match torch's own on {x.device}")
