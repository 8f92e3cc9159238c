"""A histogram of bytes: each block counts in shared memory, and then adds its counts to the total."""

from typing import Literal

import numpy as np
from device import best_device

from cubepack import ZEROS, In, InOut, kernel, u8, u64


@kernel(grid="min(cdiv(values.size, 4096), 1024)", block=256)
def histogram(values: In[u8], counts: InOut[u64, Literal[256]] = ZEROS) -> str:
    return r"""
    __shared__ u32 seen[256];
    seen[UNIT_POS] = 0;
    __syncthreads();
    for (Index k = ABSOLUTE_POS; k < values.len(); k += CUBE_COUNT * CUBE_DIM) atomicAdd(&seen[values[k]], 1u);
    __syncthreads();
    atomicAdd(&counts(UNIT_POS), u64(seen[UNIT_POS]));
    """


def main() -> None:
    device = best_device()
    image = np.random.default_rng(0).binomial(255, 0.4, (240, 320, 3)).astype(u8)
    counts = histogram(device.put(image)[..., 1])  # the green channel alone
    np.testing.assert_array_equal(device.get(counts), np.bincount(image[..., 1].ravel(), minlength=256))
    print(f"histogram on {device.name}: 256 bins match NumPy")


if __name__ == "__main__":
    main()
