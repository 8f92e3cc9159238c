"""Adam over all of a model's tensors at once, with `foreach`."""

import numpy as np
from device import best_device

from cubepack import In, InOut, Scalar, elementwise, f32
from cubepack.symbols import T

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


@elementwise
def adam(
    weight: InOut[T],
    gradient: In[T],
    mean: InOut[f32],
    variance: InOut[f32],
    rate: Scalar[f32],
    variance_scale: Scalar[f32],
    beta1: Scalar[f32] = BETA1,
    beta2: Scalar[f32] = BETA2,
    epsilon: Scalar[f32] = EPSILON,
) -> str:
    return r"""
    mean += (1 - beta1) * (gradient - mean);
    variance += (1 - beta2) * (gradient * gradient - variance);
    weight -= rate * mean / (sqrtf(variance * variance_scale) + epsilon);
    """


def main() -> None:
    device = best_device()
    rng = np.random.default_rng(0)
    shapes = [(64, 48), (64,), (5, 3, 3, 3), (5,), (10, 64), (10,)] * 8
    expected = [rng.standard_normal(shape).astype(f32) for shape in shapes]
    moments = [np.zeros((2, *shape)) for shape in shapes]
    weights = [device.put(weight) for weight in expected]
    means, variances = ([device.put(np.zeros(shape, f32)) for shape in shapes] for _ in range(2))
    for step in range(1, 4):
        gradients = [rng.standard_normal(shape).astype(f32) for shape in shapes]
        rate, variance_scale = 1e-2 / (1 - BETA1**step), 1 / (1 - BETA2**step)  # with the corrections for bias
        adam.foreach(weights, [device.put(each) for each in gradients], means, variances, rate, variance_scale)
        for weight, gradient, (mean, variance) in zip(expected, gradients, moments, strict=True):
            mean[...] = BETA1 * mean + (1 - BETA1) * gradient
            variance[...] = BETA2 * variance + (1 - BETA2) * gradient**2
            weight[...] -= rate * mean / (np.sqrt(variance * variance_scale) + EPSILON)
    for weight, wanted in zip(weights, expected, strict=True):
        np.testing.assert_allclose(device.get(weight), wanted, atol=1e-5)
    print(f"Adam on {device.name}: {len(shapes)} tensors match NumPy after {step} steps")


if __name__ == "__main__":
    main()
