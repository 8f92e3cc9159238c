"""The examples as scripts, and their kernels on every back end with inputs that the scripts do not try."""

import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from cubepack import bf16, f32, f64, i32, u8, u64

EXAMPLES = Path(__file__).parents[1] / "examples"
NAMES = ["matmul", "rmsnorm", "histogram", "csr_matvec", "softmax", "heat", "adam"]


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return lambda name: SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py")))


def output_of(name):
    done = subprocess.run([sys.executable, EXAMPLES / f"{name}.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("name", NAMES)
def test_the_script_runs_on_the_cpu_without_cupy(example, monkeypatch, capsys, name):
    monkeypatch.setitem(sys.modules, "cupy", None)
    example(name).main()
    assert "on CPU" in capsys.readouterr().out


@pytest.mark.gpu
@pytest.mark.parametrize("name", NAMES)
def test_the_script_runs_on_the_gpu_if_there_is_one(name):
    if name == "rmsnorm" and pytest.importorskip("cupy").__version__.startswith("13"):
        pytest.skip("this CuPy has no bf16")
    assert "on CUDA" in output_of(name)


def test_the_demo_explains_its_kernel_and_times_three_ways_to_launch_it():
    output = output_of("heat")
    assert "U32" in output
    assert output.count("us per launch") == 3


@pytest.mark.parametrize("shape", [(1, 1, 1), (17, 33, 5), (16, 0, 16)])
def test_matmul_handles_partial_tiles(backend, example, shape):
    m, k, n = shape
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-9, 9, size).astype(f32) for size in [(k, m), (k, n)])
    np.testing.assert_array_equal(backend.run(example("matmul").matmul, a.T, b[::-1]), a.T @ b[::-1])


def test_rmsnorm_folds_leading_axes_that_have_no_single_stride(backend, example):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((5, 3, 45)).astype(bf16).swapaxes(0, 1)
    gain, out = rng.standard_normal(45).astype(bf16), np.zeros(x.shape, bf16)
    backend.run(example("rmsnorm").rmsnorm, x, gain, out, eps=0.5)
    wide = x.astype(f64)
    expected = wide / np.sqrt(np.mean(wide**2, axis=-1, keepdims=True) + 0.5) * gain.astype(f64)
    np.testing.assert_allclose(out.astype(f64), expected, rtol=2**-8, atol=1e-5)


def test_histogram_adds_to_the_counts_it_is_given(backend, example):
    values = np.random.default_rng(0).integers(0, 256, (101, 103), u8)
    values[:50] = 255
    counts = np.full(256, 7, u64)
    backend.run(example("histogram").histogram, values.T, counts)
    np.testing.assert_array_equal(counts, np.bincount(values.ravel()) + 7)


def test_csr_matvec_writes_zero_for_an_empty_row(backend, example):
    module = example("csr_matvec")
    a = module.Csr(i32([0, 2, 2, 3]), i32([0, 3, 1]), f64([1, 2, 3]))
    x, y = f64([1, 10, 100, 1000]), np.full(3, np.nan)
    backend.run(module.csr_matvec, a, x, y)
    assert y.tolist() == [2001, 0, 30]
    with pytest.raises(ValueError, match="M = R - 1 is 3"):
        backend.run(module.csr_matvec, a, x, y[:2])


def test_a_jacobi_step_leaves_the_edges_alone(backend, example):
    module = example("heat")
    plate = np.random.default_rng(0).random((7, 50), f32)
    following = plate.copy()
    backend.run(module.jacobi, plate, following[1:-1, 1:-1])
    np.testing.assert_array_equal(following, module.with_numpy(plate, 1))
