"""A stencil over a chunked array on two Dask workers, which get the kernel by pickle and share one cache."""
# mypy: allow-untyped-calls

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, get_task_stream

from cubepack import NEW, In, Out, f32, kernel
from cubepack.symbols import M, N


@kernel(over="out")
def laplace(u: In[f32, M, N], out: Out[f32, M, N] = NEW) -> str:
    return r"""
    auto [r, c] = pos;
    bool halo = r == 0 || r == M - 1 || c == 0 || c == N - 1;  // Dask trims it off
    out(r, c) = halo ? 0 : u(r - 1, c) + u(r + 1, c) + u(r, c - 1) + u(r, c + 1) - 4 * u(r, c);
    """


if __name__ == "__main__":
    u = np.random.default_rng(0).integers(100, size=(512, 384)).astype(f32)
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster),
        get_task_stream() as tasks,
    ):
        chunked = da.from_array(u, chunks=128)
        result = da.map_overlap(laplace, chunked, depth=1, boundary="periodic", dtype=f32).compute()
    expected = sum(np.roll(u, shift, axis) for shift in (-1, 1) for axis in (0, 1)) - 4 * u
    np.testing.assert_array_equal(result, expected)
    workers = {task["worker"] for task in tasks.data}
    print(f"{chunked.npartitions} chunks on {len(workers)} workers match NumPy")
