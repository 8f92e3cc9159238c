"""The examples' RMSNorm and cross-entropy under torch.compile, which fuses each into one kernel where it can."""

import torch


@torch.compile(dynamic=False)
def rmsnorm(x: torch.Tensor, gain: torch.Tensor) -> torch.Tensor:
    wide = x.float()
    return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-6) * gain.float()).to(x.dtype)


@torch.compile(dynamic=False)
def cross_entropy(logits: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    log_softmax = logits.float().log_softmax(1)
    is_label = torch.arange(logits.shape[1], device=logits.device) == labels[:, None]
    loss = -torch.where(is_label, log_softmax, 0).sum(1)
    return loss, (log_softmax.exp() - is_label.float()).to(logits.dtype)
