"""RMSNorm in bf16 over any leading axes: a block reads its row once, and keeps it in registers."""

import numpy as np
from device import best_device

from cubepack import NEW, In, Out, Scalar, bf16, f32, f64, kernel
from cubepack.symbols import H, Lead


@kernel(
    grid="Lead",
    block="32 * min(max(cdiv(H, 1024), 1), 32)",  # a warp for every 1,024 columns
    options=["-maxrregcount=64"],  # so that a block of 32 warps fits
    preamble="#include <cubepack/row.h>",
)
def rmsnorm(x: In[bf16, *Lead, H], gain: In[bf16, H], out: Out[bf16, *Lead, H] = NEW, eps: Scalar[f32] = 1e-6) -> str:
    return r"""
    const auto row = load_row<4>(x, CUBE_POS);  // each thread keeps 4 pieces of 16 bytes
    f32 squares = 0;
    row.each([&](Index, f32 value) { squares += value * value; });
    const f32 scale = rsqrtf(block_sum(squares) / H + eps);
    row.store(out, [&](Index, f32 value, f32 weight) { return value * scale * weight; }, gain);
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
