"""Pointers that reach a kernel inside a struct, an integer or an array."""

import ctypes

import numpy as np
import pytest

import cubepack
from cubepack import RawModule, SanitizerError

module = RawModule(
    code="""
    struct Job { const float* x; float* y; int n; };
    __device__ void run(const Job& job, int step) { job.y[threadIdx.x * step] = 2 * job.x[threadIdx.x]; }
    extern "C" __global__ void by_value(Job job, int step, int* calls) { atomicAdd(calls, 1), run(job, step); }
    extern "C" __global__ void in_array(const Job* jobs, int step) { run(*jobs, step); }
    extern "C" __global__ void as_integers(size_t x, size_t y, int step) { run({(float*)x, (float*)y}, step); }
    extern "C" __global__ void overrun(Job job, float* own) { own[job.n] = 1; }

    __device__ float variable[4];
    extern "C" __global__ void off_shared(const size_t* numbers, int at, float* out) {
        __shared__ float tile[4];
        tile[0] = 0, *out = ((float*)tile)[at];
    }
    extern "C" __global__ void off_variable(const size_t* numbers, int at, float* out) {
        variable[0] = 0, *out = ((float*)variable)[at];
    }
    """
)
JOB = np.dtype([("x", "u8"), ("y", "u8"), ("n", "i4")], align=True)


class Job(ctypes.Structure):
    _fields_ = (("x", ctypes.c_void_p), ("y", ctypes.c_void_p), ("n", ctypes.c_int))


@pytest.mark.cpu
@pytest.mark.parametrize("name", ["by_value", "in_array", "as_integers"])
def test_they_are_followed_and_still_checked_for_races(name):
    x, y, calls = np.arange(4, dtype="f4"), np.zeros(4, "f4"), np.zeros(1, "i4")
    job = x.ctypes.data, y.ctypes.data, 4

    def launch(step):
        arguments = {
            "by_value": (Job(*job), step, calls),
            "in_array": (np.array([job], JOB), step),
            "as_integers": (*job[:2], step),
        }
        module.get_function(name)(1, 4, arguments[name], device="cpu")

    with cubepack.sanitize():
        launch(1)
        assert (y.tolist(), calls[0]) == ([0, 2, 4, 6], 4 * (name == "by_value"))
        with pytest.raises(SanitizerError, match="race"):
            launch(0)


@pytest.mark.cpu
def test_a_pointer_that_is_not_followed_costs_no_check():
    memory = np.zeros(8, "f4")
    with cubepack.sanitize(), pytest.raises(SanitizerError, match="out-of-bounds"):
        module.get_function("overrun")(1, 1, (Job(memory[4:].ctypes.data, 0, 4), memory[:4]))
    assert not memory.any()


@pytest.mark.cpu
@pytest.mark.parametrize("at", [-1, 4, 5000])
@pytest.mark.parametrize("name", ["off_shared", "off_variable"])
def test_numbers_that_could_be_addresses_hide_no_overrun(name, at):
    # Debian's Python is loaded so low that the first is an address in it.
    small, large = np.zeros(1), np.zeros(1 << 23)
    numbers = np.array([5_000_000, small.ctypes.data, large.ctypes.data, id(None)], np.uint64)
    with cubepack.sanitize(), pytest.raises(SanitizerError, match="out-of-bounds"):
        module.get_function(name)(1, 1, (numbers, at, np.zeros(1, "f4")))


def test_on_a_device_they_are_refused_by_name(cuda):
    x, calls = cuda.array(np.ones(4, "f4")), cuda.array(np.zeros(1, "i4"))
    with cubepack.sanitize(), pytest.raises(ValueError, match=r"by_value\(\): args\[0\] leads to device memory"):
        module.get_function("by_value")(1, 4, (Job(x.data.ptr, x.data.ptr, 4), 1, calls))
    assert cuda.numpy(calls)[0] == 0
