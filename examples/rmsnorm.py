"""RMSNorm in bf16 over any leading axes: one warp for each row, which sums by shuffles."""

import numpy as np
from device import best_device

from cubepack import NEW, In, Out, Scalar, bf16, f32, f64, kernel
from cubepack.symbols import H, Lead


@kernel(grid="cdiv(Lead, 4)", block=(32, 4))
def rmsnorm(x: In[bf16, *Lead, H], gain: In[bf16, H], out: Out[bf16, *Lead, H] = NEW, eps: Scalar[f32] = 1e-6) -> str:
    return r"""
    const Index row = CUBE_POS * 4 + UNIT_POS_Y, lane = UNIT_POS_X;
    if (row >= Lead) return;  // a whole warp leaves together
    f32 squares = 0;
    for (Index c = lane; c < H; c += 32) squares += f32(x(row, c)) * f32(x(row, c));
    for (int distance = 16; distance; distance /= 2) squares += __shfl_xor_sync(~0u, squares, distance);
    const f32 scale = rsqrtf(squares / H + eps);
    for (Index c = lane; c < H; c += 32) out(row, c) = bf16(f32(x(row, c)) * scale * f32(gain(c)));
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
