"""Trains a small torch model through our RMSNorm and a fused Adam, beside the same model in plain torch."""

from collections.abc import Callable, Iterable
from typing import Any

import torch

from cubepack import NEW, In, InOut, Out, Scalar, elementwise, f32, kernel
from cubepack.symbols import H, Lead, T

STEPS, WIDTH, EPS, RATE = 40, 48, 1e-6, 1e-2


@kernel(grid="Lead", block=64)
def rmsnorm_forward(
    x: In[T, *Lead, H], gain: In[T, H], eps: Scalar[T], out: Out[T, *Lead, H] = NEW, rstd: Out[f32, *Lead] = NEW
) -> str:
    return r"""
    const Index row = CUBE_POS;
    Acc<T> squares = 0;
    for (Index c = UNIT_POS; c < H; c += CUBE_DIM) squares += Acc<T>(x(row, c)) * x(row, c);
    const Acc<T> scale = rsqrt(block_sum(squares) / H + eps);
    for (Index c = UNIT_POS; c < H; c += CUBE_DIM) out(row, c) = x(row, c) * scale * gain(c);
    if (UNIT_POS == 0) rstd(row) = scale;
    """


@kernel(grid="Lead", block=64)
def rmsnorm_backward(
    dy: In[T, *Lead, H],
    x: In[T, *Lead, H],
    gain: In[T, H],
    rstd: In[f32, *Lead],
    dx: Out[T, *Lead, H] = NEW,
    dgain: Out[T, *Lead, H] = NEW,  # each row's share; autograd sums a gradient to its input's shape
) -> str:
    return r"""
    const Index row = CUBE_POS;
    const Acc<T> scale = rstd(row);
    Acc<T> along = 0;
    for (Index c = UNIT_POS; c < H; c += CUBE_DIM) along += Acc<T>(x(row, c)) * dy(row, c) * gain(c);
    const Acc<T> pull = block_sum(along) / H * scale * scale;
    for (Index c = UNIT_POS; c < H; c += CUBE_DIM) {
        dx(row, c) = scale * (Acc<T>(dy(row, c)) * gain(c) - pull * x(row, c));
        dgain(row, c) = scale * dy(row, c) * x(row, c);
    }
    """


@elementwise
def adam(weight: InOut[T], grad: In[T], mean: InOut[T], variance: InOut[T], rate: Scalar[T], seen: Scalar[T]) -> str:
    return r"""
    mean += Acc<T>(0.1) * (grad - mean);
    variance += Acc<T>(0.001) * (grad * grad - variance);
    weight -= rate * mean / (sqrt(variance / seen) + Acc<T>(1e-8));
    """


def backward(
    dy: torch.Tensor, drstd: None, x: torch.Tensor, gain: torch.Tensor, eps: float, *, rstd: torch.Tensor
) -> Any:
    """It gets the output `rstd` by name. The model never uses that, so it has no gradient."""
    assert drstd is None
    return rmsnorm_gradients(dy, x, gain, rstd)


rmsnorm_gradients = rmsnorm_backward.torch_op("example::rmsnorm_backward")
rmsnorm = rmsnorm_forward.torch_op("example::rmsnorm", backward=backward, materialize_grads=False, autocast="widest")


class RMSNorm(torch.nn.Module):
    def __init__(self, width: int, eps: float) -> None:
        super().__init__()
        self.gain, self.eps = torch.nn.Parameter(torch.ones(width)), eps

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = rmsnorm(x, self.gain, self.eps)[0]
        return out


class FusedAdam:
    def __init__(self, weights: Iterable[torch.Tensor], lr: float) -> None:
        self.weights, self.lr, self.steps = list(weights), lr, 0
        self.means, self.variances = ([torch.zeros_like(weight) for weight in self.weights] for _ in range(2))

    @torch.no_grad()
    def step(self) -> None:
        self.steps += 1
        rate, seen = self.lr / (1 - 0.9**self.steps), 1 - 0.999**self.steps
        grads = [weight.grad for weight in self.weights]
        adam.foreach(self.weights, grads, self.means, self.variances, rate, seen)  # one launch for them all


def train(
    norm: Callable[[int, float], torch.nn.Module], optimizer: type[FusedAdam | torch.optim.Adam], device: str
) -> list[float]:
    torch.manual_seed(0)
    layers = torch.nn.Linear(8, WIDTH), norm(WIDTH, EPS), torch.nn.GELU(), torch.nn.Linear(WIDTH, 1)
    model = torch.nn.Sequential(*layers).to(device)
    x = torch.randn(4, 16, 8).to(device)
    y = torch.sin(x.sum(-1, keepdim=True))
    updates, losses = optimizer(model.parameters(), lr=RATE), []
    for _ in range(STEPS):
        model.zero_grad()
        loss = torch.mean((model(x) - y) ** 2)
        torch.autograd.backward(loss)
        updates.step()
        losses.append(loss.item())
    return losses


if __name__ == "__main__":
    device = "cuda" if torch.cuda.is_available() else "cpu"
    ours, plain = train(RMSNorm, FusedAdam, device), train(torch.nn.RMSNorm, torch.optim.Adam, device)
    torch.testing.assert_close(ours, plain, rtol=1e-4, atol=0)
    assert ours[-1] < ours[0] / 2
    print(f"all {STEPS} losses match plain torch's on {device}: {ours[0]:.4f} falls to {ours[-1]:.4f}")
