"""Softmax with cross-entropy: one block for each row gives its loss and gradient, and a reduction the mean loss."""

import numpy as np
from device import best_device

from cubepack import NEW, In, Out, f32, i32, kernel, reduction
from cubepack.symbols import C, M, T


@kernel(grid="M", block=128)
def cross_entropy(logits: In[T, M, C], labels: In[i32, M], loss: Out[f32, M] = NEW, grad: Out[T, M, C] = NEW) -> str:
    return r"""
    const Index row = CUBE_POS, label = labels(row);
    Acc<T> top = -INFINITY, sum = 0;
    for (Index c = UNIT_POS; c < C; c += CUBE_DIM) top = max(top, Acc<T>(logits(row, c)));
    top = block_max(top);
    for (Index c = UNIT_POS; c < C; c += CUBE_DIM) sum += exp(logits(row, c) - top);
    sum = block_sum(sum);
    for (Index c = UNIT_POS; c < C; c += CUBE_DIM) grad(row, c) = T(exp(logits(row, c) - top) / sum - (c == label));
    if (UNIT_POS == 0) loss(row) = 0 <= label && label < C ? log(sum) - (logits(row, label) - top) : NAN;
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
