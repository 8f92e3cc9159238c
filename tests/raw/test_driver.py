"""What reaches the CUDA driver."""

import struct
import sys

import numpy as np
import pytest

import cubepack

from ..producers import DLPackArray
from .sources import AXPY, FLOAT4, PARTICLE, RECORDS, REVERSE

f32, i32 = np.float32, np.int32


@pytest.fixture
def cupy(cuda):
    import cupy

    return cupy


def test_the_launch_is_the_one_that_cupy_makes(cupy, launched):
    one, vector = np.frombuffer(bytes(range(24)), PARTICLE), np.frombuffer(bytes(range(16)), FLOAT4)
    args = (one, vector, cupy.empty(48, np.uint8), cupy.cuda.alloc(8) + 3, cupy.empty(4).data.ptr)
    ours, theirs = (
        launched(library.RawKernel(RECORDS, "records"), (0, 2), (3, 4, 5), args, shared_mem=8, stream=stream)
        for stream in [cupy.cuda.Stream()]
        for library in (cubepack, cupy)
    )
    assert ours == theirs


def test_python_numbers_arrive_at_the_parameters_width(cupy, launched):
    y = cupy.empty(4, f32)
    launch = launched(cubepack.RawKernel(AXPY, "axpy"), 1, 1, (2.0, None, y.data, 5))
    assert launch.args == (struct.pack("f", 2), bytes(8), struct.pack("Q", y.data.ptr), struct.pack("i", 5))


def test_a_cupy_array_of_records_goes_to_a_struct_pointer(cupy, launched):
    if cupy.__version__.startswith("13"):
        pytest.skip("CuPy 13 cannot hold records")
    many = cupy.ndarray(3, PARTICLE)[1:]
    args = (np.zeros(1, PARTICLE), np.zeros(1, FLOAT4), many, many, cupy.empty(4))
    assert launched(cubepack.RawKernel(RECORDS, "records"), 1, 1, args).args[2:4] == 2 * (
        struct.pack("Q", many.data.ptr),
    )


@pytest.mark.parametrize("host", [1, 2])
def test_a_host_array_among_device_arrays_is_refused(cupy, host):
    args = [1, cupy.empty(1, f32), cupy.empty(1, f32), 1]
    args[host] = np.zeros(1, f32)
    with pytest.raises(TypeError, match=rf"args\[{host}\] \(.*float\*\) is a numpy.ndarray in host memory"):
        cubepack.RawKernel(AXPY, "axpy")(1, 1, args)


def test_the_device_is_the_arrays_or_else_the_current_one(cupy, launched):
    axpy = cubepack.RawKernel(AXPY, "axpy")
    with cupy.cuda.Device(1):
        y = cupy.empty(1, f32)
        assert launched(axpy, 1, 1, (1, None, None, 0)).device == 1
    assert launched(axpy, 1, 1, (1, None, None, 0)).device == 0
    assert launched(axpy, 1, 1, (1, None, None, 0), device=1).device == 1
    assert launched(axpy, 1, 1, (1, None, y, 0)).device == 1
    assert launched(axpy, 1, 1, (1, None, y.data, 0)).device == 1
    with pytest.raises(ValueError, match=r"on CUDA device 1, but .* on CUDA device 0"):
        axpy(1, 1, (1, cupy.empty(1, f32), y, 0))


def test_the_stream_is_the_given_or_else_the_current_one(cupy, launched):
    axpy, y = cubepack.RawKernel(AXPY, "axpy"), cupy.empty(1, f32)
    lent = DLPackArray(y.data.ptr, (1,), None, f32, (2, 0), y)
    given = cupy.cuda.Stream()
    for args in ((1, None, y, 1), (1, y.data, y, 1), (1, None, None, 0), (1, lent, y, 1)):
        bound, pinned = axpy.bind(1, 1, args), axpy.bind(1, 1, args, stream=given)
        with cupy.cuda.Stream() as current:
            assert launched(axpy, 1, 1, args).stream == launched(bound).stream == current.ptr
            assert launched(axpy, 1, 1, args, stream=given).stream == launched(pinned).stream == given.ptr


def test_cooperative_groups_make_a_cooperative_launch(cupy, launched):
    for cooperative in (False, True):
        axpy = cubepack.RawKernel(AXPY, "axpy", enable_cooperative_groups=cooperative)
        assert launched(axpy, 1, 1, (1, None, None, 0)).cooperative == cooperative


def test_attributes_are_cupys(cupy):
    ours, theirs = (
        library.RawKernel(f"{REVERSE} // untouched by other tests", "reverse") for library in (cubepack, cupy)
    )
    ours.preferred_shared_memory_carveout = theirs.preferred_shared_memory_carveout = 50
    assert ours.attributes == theirs.attributes
    assert cupy.cuda.driver.funcGetAttribute(9, ours.kernel.ptr) == 50
    with pytest.raises(AttributeError, match="num_regs is read-only"):
        ours.num_regs = 1
    with pytest.raises(ValueError, match="the limit is"):
        ours.max_dynamic_shared_size_bytes = 2**20


def test_large_shared_memory_needs_no_attribute(cupy, launched):
    reverse = cubepack.RawKernel(REVERSE, "reverse")
    reverse.max_dynamic_shared_size_bytes = 16
    for size in (32, 100_000):
        assert launched(reverse, 1, 1, (None, 0), size).shared_bytes == size


def test_get_global_knows_the_variables_size(cupy):
    module = cubepack.RawModule(code="__constant__ short table[5]; namespace a { __device__ double one; }")
    assert [module.get_global(name).mem.size for name in ("table", "a::one")] == [10, 8]
    with pytest.raises(ValueError, match="no __device__ or __constant__ variable named 'two'"):
        module.get_global("two")


def test_a_warm_call_runs_no_python(backend):
    from cubepack.interop.cupy_arrays import uses_public_api

    if backend.name != "cpu" and uses_public_api():
        pytest.skip("the public route is Python")
    records, many = cubepack.RawKernel(RECORDS, "records"), backend.array(np.zeros(6))
    args = (np.zeros(1, PARTICLE)[0], np.zeros(1, FLOAT4), many, many, backend.array(np.zeros(4)))
    axpy, frames = cubepack.RawKernel(AXPY, "axpy"), []
    where = {"device": "cpu"} if backend.name == "cpu" else {}
    for profiler in (None, lambda frame, event, _: event == "call" and frames.append(frame.f_code)):
        sys.setprofile(profiler)
        records((1,), (1,), args, shared_mem=8)
        axpy((1,), (1,), (f32(1), None, None, i32(0)), **where)
        sys.setprofile(None)
    assert [code for code in frames if "recorder" not in code.co_filename] == []  # it stands in for getDevice
