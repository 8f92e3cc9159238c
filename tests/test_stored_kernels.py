"""Kernels that the first release pickled in format 2. Every later release must open the file as it is.

Run as a program, this wrote the file.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest

from cubepack import (
    NEW,
    NEW_LIKE,
    ZEROS,
    Const,
    In,
    InOut,
    KernelLauncher,
    Out,
    Scalar,
    elementwise,
    f16,
    f32,
    i32,
    kernel,
    reduction,
)
from cubepack.symbols import K, N, T

FORMAT_2 = Path(__file__).parent / "fixtures" / "format_2.pickle"
PARTICLE = np.dtype([("alive", "?"), ("at", f32, 2)], align=True)


def defined():
    @reduction(combine="a + b", identity="0", acc="f64", finish="out = sqrt(a / count);")
    def rms(x: In[T], out: Out[T] = NEW):
        return "x * x"

    @kernel(over="out", axes={"K": "N - 1"})
    def diff(x: In[T, N], out: Out[T, K] = NEW):
        return "out(i) = x(i + 1) - x(i);"

    @kernel(over="x", axes={"K": "bins"})
    def histogram(x: In[i32, N], bins: int, counts: InOut[i32, K] = ZEROS):
        return "atomicAdd(&counts(x(i)), 1);"

    @elementwise
    def add(x: In[T], y: In[T], out: Out[T] = NEW_LIKE):
        return "out = x + y;"

    @kernel(over="particles")
    def drift(particles: InOut[PARTICLE, N], by: Scalar[f32]):
        return "if (particles(i).alive) particles(i).at[1] += by;"

    @kernel(grid=1, block="WIDTH", shared={"parts": ("Acc<T>", "WIDTH")})
    def total(x: In[T, N], out: Out[T, *tuple[()]] = NEW, WIDTH: Const[int] = 4):
        return """
        parts[UNIT_POS] = 0;
        for (Index k = UNIT_POS; k < N; k += WIDTH) parts[UNIT_POS] += x(k);
        __syncthreads();
        for (int k = 1; k < WIDTH && UNIT_POS == 0; ++k) parts[0] += parts[k];
        if (UNIT_POS == 0) out() = parts[0];"""

    kernels = {each.__name__: each for each in (rms, diff, histogram, add, drift, total)}
    lowered = {"cpu": add.lower(*np.ones((3, 16), f16)), "cuda": add.compile("sm_90", *np.ones((3, 16), f16)).kernel}
    return {**kernels, "tuned": total.autotune({"WIDTH": (2, 4)}), "lowered": lowered}


@pytest.fixture(scope="module")
def stored():
    return pickle.loads(FORMAT_2.read_bytes())


def test_each_still_runs(backend, stored):
    x = np.array([1, 7, 1, 7], f32)
    assert backend.run(stored["rms"], x) == 5
    assert backend.run(stored["diff"], x).tolist() == [6, -6, 6]
    assert backend.run(stored["histogram"], np.array([2, 0, 2], i32), 3).tolist() == [1, 0, 2]
    assert backend.run(stored["add"], x.reshape(2, 2).T, 1).flags.f_contiguous
    assert backend.run(stored["total"], x.astype(f16)) == 16
    particles = np.array([(True, (0, 1)), (False, (2, 3))], PARTICLE)
    backend.run(stored["drift"], particles, 0.5)
    assert particles["at"].tolist() == [[0, 1.5], [2, 3]]


@pytest.mark.cpu
def test_a_tuned_kernel_still_tunes(stored):
    assert stored["tuned"](np.ones(9, f32)) == 9


def test_a_lowered_kernel_still_launches(backend, stored):
    lowered = stored["lowered"]["cpu" if backend.name == "cpu" else "cuda"]
    launcher = KernelLauncher(lowered.info.address_type)
    arrays = [backend.array(np.full(16, value, f16)) for value in (1, 2, 0)]
    for array in arrays:
        launcher.register_tensor(array)
    launcher.launch(lowered, 1)
    if backend.executes:
        assert backend.numpy(arrays[2]).tolist() == [3] * 16


if __name__ == "__main__":
    FORMAT_2.write_bytes(pickle.dumps(defined()))
