"""The CUDA handler, lowered by real JAX and called by a stand-in for XLA's runtime, so that it needs no GPU."""

import ctypes as c
import os
import pickle
import re
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from cubepack import NEW, In, Out, f32, kernel
from cubepack._native.operators.xla import handlers
from cubepack.symbols import N

from ..programs import ROOT
from .operator_kernels import SPLIT, axpy, dot

cupy = pytest.importorskip("cupy")

SIZE = 1000
VALUES = np.arange(SIZE, dtype=f32)
LAUNCH_FAILED = 719

_pointer = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(("PyCapsule_GetPointer", c.pythonapi))


@pytest.fixture(scope="module")
def xla(tmp_path_factory):
    """Runs a plan on some arrays, and gives the handler's error."""
    library, source = tmp_path_factory.mktemp("xla") / "host.so", Path(__file__).with_name("xla_host.cpp")
    flags = ["-std=c++17", "-shared", "-fPIC", "-fpermissive", "-w", f"-I{ROOT / 'csrc'}", f"-I{jax.ffi.include_dir()}"]
    subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", library], check=True)
    call = c.CDLL(str(library)).call
    call.restype = c.c_char_p

    def run(plan, *arrays, stream=0, device=0, major=0):
        pointers = (c.c_void_p * len(arrays))(*(array.data.ptr for array in arrays))
        sizes = (c.c_int64 * len(arrays))(*(array.size for array in arrays))
        error = call(
            *(c.c_void_p(_pointer(handlers()["CUDA"], None)), major, c.c_void_p(stream), device),
            *(plan, c.c_size_t(len(plan)), pointers, len(arrays), sizes),
        )
        return error and error.decode()

    return run


def program_for(function, *arrays, devices=(0,)):
    """What JAX lowers for CUDA."""
    traced = jax.jit(function).trace(*arrays)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jax, "local_devices", lambda backend: [SimpleNamespace(local_hardware_id=n) for n in devices])
        return traced.lower(lowering_platforms=("cuda",)).as_text()


def plan_for(function, *arrays, **options):
    text = program_for(function, *arrays, **options)
    (escaped,) = re.findall(rb'plan = "([^"]*)"', text.encode())
    return re.sub(rb"\\(\\|\w\w)", lambda m: m[1] if m[1] == b"\\" else bytes.fromhex(m[1].decode()), escaped)


def axpy_plan(**options):
    return plan_for(lambda x, y: axpy.jax_op()(2.0, x, y), VALUES, VALUES, **options)


def on_device(count):
    return [cupy.asarray(VALUES) for _ in range(count)]


def test_it_makes_the_launch_that_a_call_would_on_xlas_stream_and_device(xla, recorder):
    plan = axpy_plan(devices=(0, 1))
    with cupy.cuda.Device(1):
        x, y, out = on_device(3)
        with cupy.cuda.Stream(non_blocking=True) as stream:
            axpy(2.0, x, y, out)
    before = recorder.counters()
    assert xla(plan, x, y, out, stream=stream.ptr, device=1) is None
    assert cupy.cuda.runtime.getDevice() == 0
    with ThreadPoolExecutor() as threads:  # which have no context
        assert threads.submit(xla, plan, x, y, out, stream=stream.ptr, device=1).result() is None
    called, *handled = recorder.take_launches()
    assert handled == [called, called]
    assert (called.stream, called.device, called.args[2]) == (stream.ptr, 1, struct.pack("Q", out.data.ptr))
    assert recorder.counters() - before == recorder.Counters(launches=2)


def test_clusters_pdl_and_large_shared_memory_reach_the_driver(xla, recorder):
    @kernel(grid=4, cluster=2, pdl=True, shared={"room": (f32, "20 * N")})
    def roomy(x: In[f32, N], out: Out[f32, N] = NEW):
        return "room[UNIT_POS] = x(UNIT_POS); __syncthreads(); out(UNIT_POS) = room[0];"

    assert xla(plan_for(roomy.jax_op(), VALUES), *on_device(2)) is None
    (launch,) = recorder.take_launches()
    assert (launch.grid, launch.cluster, launch.shared_bytes) == ((4, 1, 1), (2, 1, 1), 80 * SIZE)
    assert launch.programmatic


def test_a_reduction_gets_the_workspace_that_the_gpu_needs(xla, cuda):
    def summed(x):
        return dot.jax_op()(x, 2)

    (short,), out = on_device(1), cupy.empty((), f32)
    assert xla(plan_for(summed, VALUES), short, out) is None
    assert out.get() == 2 * VALUES.sum() or not cuda.executes
    x = cupy.asarray(ones := np.ones(SPLIT, f32))
    (words,) = set(re.findall(r"tensor<(\d+)xui32>", program_for(summed, ones)))
    plan, workspace = plan_for(summed, ones), cupy.asarray(np.zeros(int(words), np.uint32))
    assert f"buffer 0 must have {words} elements" in xla(plan, workspace[1:], x, out, workspace)
    assert xla(plan, workspace, x, out, workspace) is None
    assert out.get() == 2 * SPLIT or not cuda.executes


def test_it_can_be_captured(xla, cuda):
    plan, (x, y, out), stream = axpy_plan(), on_device(3), cupy.cuda.Stream(non_blocking=True)
    cupy.cuda.runtime.deviceSynchronize()
    with stream:
        stream.begin_capture()
        error = xla(plan, x, y, out, stream=stream.ptr)
        graph = stream.end_capture()
        assert error is None
        assert out.get().tolist() == VALUES.tolist()
        graph.launch()
        assert out.get().tolist() == (3 * VALUES if cuda.executes else VALUES).tolist()


def test_what_it_cannot_launch_is_an_error(xla, recorder):
    plan, (x, y, out) = axpy_plan(), on_device(3)
    shifted = cupy.empty(SIZE + 1, f32)[1:]
    assert xla(plan, x, shifted, out) == "axpy(): XLA's buffer 1 must have 1000 elements and be aligned to 16 bytes"
    assert "buffer 0 must have 1000 elements" in xla(plan, x[:4], y, out)
    assert "buffer 2" in xla(plan, x, out)
    assert "version 0.3 of XLA's FFI, but this jaxlib has 1.3" in xla(plan, x, y, out, major=1)
    for foreign, device in [(plan, 5), (plan[:-1], 0), (b"", 0), (b"\7" * 8 + plan[8:], 0)]:
        assert "is not loaded on this device" in xla(foreign, x, y, out, device=device)
    assert recorder.take_launches() == []
    recorder.fail_next_launch(LAUNCH_FAILED)
    assert xla(plan, x, y, out) == "axpy(): CUDA_ERROR_LAUNCH_FAILED (719)"


def test_a_plan_holds_no_address_so_xlas_cache_can_keep_it(cuda):
    twin = pickle.loads(pickle.dumps(axpy))
    assert plan_for(lambda x, y: twin.jax_op()(2.0, x, y), VALUES, VALUES) == axpy_plan()
