"""The examples' RMSNorm and cross-entropy in Triton, on contiguous torch tensors: a program holds a whole row."""

import torch
import triton
import triton.language as tl


@triton.jit
def _rmsnorm(x, gain, out, width, BLOCK: tl.constexpr):
    c = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * width + c, c < width
    value = tl.load(x + at, inside, 0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(value * value) / width + 1e-6)
    tl.store(out + at, value * scale * tl.load(gain + c, inside).to(tl.float32), inside)


@triton.jit
def _cross_entropy(logits, labels, loss, grad, width, BLOCK: tl.constexpr):
    r, c = tl.program_id(0), tl.arange(0, BLOCK)
    label, inside = tl.load(labels + r), c < width
    logit = tl.load(logits + r * width + c, inside, float("-inf")).to(tl.float32)
    top = tl.max(logit)
    weight = tl.exp(logit - top)
    total = tl.sum(weight)
    tl.store(grad + r * width + c, weight * (1 / total) - tl.where(c == label, 1.0, 0.0), inside)
    tl.store(loss + r, tl.log(total) - (tl.load(logits + r * width + label).to(tl.float32) - top))


def _options(width: int) -> dict[str, int]:
    block = triton.next_power_of_2(width)
    return {"BLOCK": block, "num_warps": min(max(block // 512, 1), 32)}


def rmsnorm(x: torch.Tensor, gain: torch.Tensor) -> torch.Tensor:
    (rows, width), out = x.shape, torch.empty_like(x)
    _rmsnorm[(rows,)](x, gain, out, width, **_options(width))
    return out


def cross_entropy(logits: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    rows, width = logits.shape
    loss, grad = logits.new_empty(rows, dtype=torch.float32), torch.empty_like(logits)
    _cross_entropy[(rows,)](logits, labels, loss, grad, width, **_options(width))
    return loss, grad
