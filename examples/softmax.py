"""Softmax with cross-entropy: a block keeps its row in registers for the loss and gradient; a reduction averages."""

import numpy as np
from device import best_device

from cubepack import NEW, In, Out, f32, i32, kernel, reduction
from cubepack.symbols import C, M, T


@kernel(
    grid="M",
    block="32 * min(max(cdiv(C, 1024), 1), 32)",  # a warp for every 1,024 columns
    options=["-maxrregcount=64"],  # so that a block of 32 warps fits
    preamble="#include <cubepack/row.h>",
)
def cross_entropy(logits: In[T, M, C], labels: In[i32, M], loss: Out[f32, M] = NEW, grad: Out[T, M, C] = NEW) -> str:
    return r"""
    const Index r = CUBE_POS, label = labels(r);
    const auto row = load_row(logits, r);
    Acc<T> top = -INFINITY, sum = 0;
    row.each([&](Index, Acc<T> logit) { top = max(top, logit); });
    top = block_max(top);
    const auto weight = [&](Acc<T> logit) { return exp2((logit - top) * Acc<T>(M_LOG2E)); };  // cheaper than exp
    row.each([&](Index, Acc<T> logit) { sum += weight(logit); });
    sum = block_sum(sum);
    const Acc<T> share = 1 / sum;
    row.store(grad, [&](Index c, Acc<T> logit) { return weight(logit) * share - (c == label); });
    if (UNIT_POS == 0) loss(r) = 0 <= label && label < C ? log(sum) - (logits(r, label) - top) : NAN;
    """


@reduction(combine="a + b", identity="0", finish="out = a / count;")
def mean(x: In[T], out: Out[T] = NEW) -> str:
    return "x"


def main() -> None:
    device, rng = best_device(), np.random.default_rng(0)
    logits, labels = 30 * rng.standard_normal((16, 1000), f32), rng.integers(0, 1000, 16, i32)
    loss, grad = cross_entropy(device.put(logits), device.put(labels))

    log_softmax = logits - np.logaddexp.reduce(logits.astype(float), axis=1, keepdims=True)
    is_label = np.arange(1000) == labels[:, None]
    np.testing.assert_allclose(device.get(mean(loss)), -log_softmax[is_label].mean(), rtol=1e-5)
    np.testing.assert_allclose(device.get(grad), np.exp(log_softmax) - is_label, atol=1e-6)
    print(f"softmax on {device.name}: the mean loss and {grad.shape} gradients match NumPy")


if __name__ == "__main__":
    main()
