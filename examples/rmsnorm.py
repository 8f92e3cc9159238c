"""RMSNorm in bf16 over any leading axes: one block for each row."""

import numpy as np
from device import best_device

from cubepack import NEW, In, Out, Scalar, bf16, f32, f64, kernel
from cubepack.symbols import H, Lead


@kernel(grid="Lead", block=128)
def rmsnorm(x: In[bf16, *Lead, H], gain: In[bf16, H], out: Out[bf16, *Lead, H] = NEW, eps: Scalar[f32] = 1e-6) -> str:
    return r"""
    const Index row = CUBE_POS;
    f32 squares = 0;
    for (Index c = UNIT_POS; c < H; c += CUBE_DIM) squares += f32(x(row, c)) * f32(x(row, c));
    const f32 scale = rsqrtf(block_sum(squares) / H + eps);
    for (Index c = UNIT_POS; c < H; c += CUBE_DIM) out(row, c) = bf16(f32(x(row, c)) * scale * f32(gain(c)));
    """


def main() -> None:
    device, rng = best_device(bf16), np.random.default_rng(0)
    x, gain = rng.standard_normal((3, 7, 200)).astype(bf16), rng.standard_normal(200).astype(bf16)
    out = device.get(rmsnorm(device.put(x), device.put(gain)))

    wide = x.astype(f64)
    expected = wide / np.sqrt(np.mean(wide**2, axis=-1, keepdims=True) + 1e-6) * gain.astype(f64)
    np.testing.assert_allclose(out.astype(f64), expected, rtol=2**-8, atol=1e-5)
    print(f"rmsnorm on {device.name}: {out.shape} matches NumPy")


if __name__ == "__main__":
    main()
