"""A program's handlers for CuPy's exceptions keep working."""

import io
import pickle
import subprocess
import sys

import numpy as np
import pytest

import cubepack

from .sources import AXPY

BROKEN = "__global__ void k() { missing; }"


@pytest.fixture
def cupy(cuda):
    import cupy

    return cupy


def test_a_compile_error_is_cupys_too_and_pickles(cupy, backend):
    with pytest.raises(cupy.cuda.compiler.CompileException) as caught:
        backend.run(cubepack.RawKernel(BROKEN, "k", ("-DCOUNT=1",)), 1, 1, (np.zeros(2),))
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert isinstance(error, cubepack.CompileError) and isinstance(error, cupy.cuda.compiler.CompileException)
        assert error.get_message() == str(error) == str(caught.value)
        assert "missing" in error.log and repr(error).startswith("CompileError(")
        error.dump(dumped := io.StringIO())
        assert BROKEN in dumped.getvalue() and "-DCOUNT=1" in dumped.getvalue()


def test_a_launch_error_is_cupys_too_with_its_status(cupy):
    error = pickle.loads(pickle.dumps(cubepack.LaunchError("k(): CUDA_ERROR_INVALID_VALUE: invalid argument")))
    assert isinstance(error, cubepack.LaunchError) and isinstance(error, cupy.cuda.driver.CUDADriverError)
    assert (error.status, error.args) == (1, ("k(): CUDA_ERROR_INVALID_VALUE: invalid argument",))


def test_a_missing_name_is_the_drivers_error_and_still_ours(cupy, backend):
    device = "cpu" if backend.name == "cpu" else None
    for ours, missing in [
        (cubepack.CompileError, lambda: cubepack.RawKernel(AXPY, "saxpy").compile(device=device)),
        (ValueError, lambda: cubepack.RawModule(code=AXPY).get_function("axpy<int>")),
        (ValueError, lambda: cubepack.RawModule(code=AXPY).get_global("total", device=device)),
    ]:
        with pytest.raises(cupy.cuda.driver.CUDADriverError, match="CUDA_ERROR_NOT_FOUND") as caught:
            missing()
        assert isinstance(caught.value, ours)


def test_get_function_fails_early_once_a_gpu_is_in_use(cupy):
    cupy.cuda.runtime.free(0)
    with pytest.raises(cupy.cuda.compiler.CompileException, match="sm_"):
        cubepack.RawModule(code=BROKEN).get_function("k")
    with pytest.raises(cupy.cuda.driver.CUDADriverError, match="it has axpy"):
        cubepack.RawModule(code=AXPY).get_function("saxpy")


def test_get_function_still_gives_a_kernel_that_only_the_cpu_compiles(cupy):
    cupy.cuda.runtime.free(0)
    code, out = "#ifndef CUBEPACK_CPU\n#error\n#endif\n__global__ void k(int* out) { *out = 7; }", np.zeros(1, np.int32)
    cubepack.RawModule(code=code).get_function("k")(1, 1, (out,))
    assert out == 7


def test_errors_neither_need_nor_import_cupy(cupy):
    program = f"""
import pickle, sys, cubepack
cubepack.RawModule(code={BROKEN!r}).get_function("k")
error = pickle.loads({pickle.dumps(cubepack.CompileError("text"))!r})
assert type(error) is cubepack.CompileError and str(error) == "text" and "cupy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
