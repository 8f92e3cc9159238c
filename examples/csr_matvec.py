"""A sparse matrix times a vector. The matrix's three arrays travel as one struct."""

from typing import Generic

import numpy as np
from device import best_device

from cubepack import NEW, In, Out, i32, kernel, struct
from cubepack.symbols import E, M, N, R, T


@struct
class Csr(Generic[T, R, E]):
    """Compressed sparse rows: row r has the entries from `starts[r]` up to `starts[r + 1]`."""

    starts: In[i32, R]
    columns: In[i32, E]
    values: In[T, E]


@kernel(over="y", axes={"M": "R - 1"})
def csr_matvec(a: Csr[T, R, E], x: In[T, N], y: Out[T, M] = NEW) -> str:
    return r"""
    Acc<T> sum = 0;
    for (Index k = a.starts(i); k < a.starts(i + 1); ++k) sum += Acc<T>(a.values(k)) * x(a.columns(k));
    y(i) = T(sum);
    """


def main() -> None:
    device, rng = best_device(), np.random.default_rng(0)
    dense = rng.standard_normal((500, 300)) * (rng.random((500, 300)) < 0.01)
    rows, columns = np.nonzero(dense)
    starts = np.searchsorted(rows, np.arange(501))
    a = Csr(device.put(starts.astype(i32)), device.put(columns.astype(i32)), device.put(dense[rows, columns]))

    x = rng.standard_normal(300)
    y = csr_matvec(a, device.put(x))
    np.testing.assert_allclose(device.get(y), dense @ x, atol=1e-12)
    print(f"csr_matvec on {device.name}: {len(rows)} entries, and the product matches NumPy")


if __name__ == "__main__":
    main()
