"""Steps for a process in which CuPy cannot be imported. Its arrays are the driver's memory, lent by DLPack."""

import contextlib
import ctypes as c
import gc
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cubepack
from cubepack import BackendError, Batch, Const, In, InOut, Out, RawModule, Scalar, elementwise, f32, kernel, reduction
from cubepack.symbols import N

from . import recorder
from .producers import DLPackArray

LEGACY_STREAM = 1
RAW = """
__device__ float gain = 3;
extern "C" __global__ void amplify(float* x) { x[threadIdx.x] *= gain; }
extern "C" __global__ void double_gain() { gain *= 2; }
"""


@elementwise
def add(by: Scalar[f32], x: InOut[f32]) -> str:
    return "x += by;"


@reduction(combine="a + b", identity="0")
def total(x: In[f32], out: Out[f32]) -> str:
    return "x"


@kernel(over="out")
def shift(x: In[f32, N], out: Out[f32, N], BY: Const[int] = 0) -> str:
    return "out(i) = x(i + BY);"


def driver(function, *args):
    words = (c.c_size_t(each) if isinstance(each, int) else each for each in args)
    assert getattr(c.CDLL("libcuda.so.1"), function)(*words) == 0, function


def made_by(function, *args):
    handle = c.c_size_t()
    driver(function, c.byref(handle), *args)
    return handle.value


@contextlib.contextmanager
def on_device(device):
    driver("cuInit", 0)
    driver("cuCtxPushCurrent_v2", made_by("cuDevicePrimaryCtxRetain", device))
    try:
        yield
    finally:
        made_by("cuCtxPopCurrent_v2")


def lent(values, device=0):
    values = np.array(values, f32)
    with on_device(device):
        address = made_by("cuMemAlloc_v2", values.nbytes)
        driver("cuMemcpyHtoD_v2", address, values.ctypes.data, values.nbytes)
    return DLPackArray(address, values.shape, None, f32, (2, device), None)


class Interface:
    def __init__(self, array, stream=None):
        self.__cuda_array_interface__ = {
            "version": 3, "shape": array.shape, "typestr": "<f4", "data": (array.managed.data, False), "stream": stream,
        }  # fmt: skip


def values_of(array):
    values = np.empty(array.shape, f32)
    with on_device(array.device[1]):
        driver("cuCtxSynchronize")
        driver("cuMemcpyDtoH_v2", values.ctypes.data, array.managed.data, values.nbytes)
    return values.tolist()


def expect(array, values, launches):
    """The values where kernels run, and else the kernels that were launched on the array's device."""
    if recorder.installed():
        seen = [launch.name for launch in recorder.take_launches() if launch.device == array.device[1]]
        assert re.fullmatch(launches, " ".join(seen)), seen
    else:
        assert values_of(array) == values


def launching():
    for device in range(min(2, made_by("cuDeviceGetCount"))):
        x = lent([1, 2], device)
        add(1, x)
        add(10, Interface(x))
        Batch([add.bind(100, x)], repeat=2)()
        with ThreadPoolExecutor(1) as thread:
            thread.submit(add, 1000, x).result()
        expect(x, [1212, 1213], "add add add add add")
    host = DLPackArray(np.zeros(2, f32).ctypes.data, (2,), None, f32, (1, 0), None)
    with pytest.raises(ValueError, match="is not CUDA memory"):
        add(1, Interface(host))


def checking_and_sanitizing():
    x, out = lent([1, 2]), lent([0, 0])
    shift.using(checked=True)(x, out)
    expect(out, [1, 2], "shift")
    if not recorder.installed():
        with pytest.raises(IndexError, match=r"index \(2,\) is out of bounds for x"):
            shift.using(checked=True)(x, out, 1)
    with cubepack.sanitize():
        add(1, x)
    assert values_of(x) == [2, 3]


def timing_and_tuning():
    x = lent([1, 2])
    assert 0 < add.time(1, x) < 1 or recorder.installed()
    assert values_of(x) == [1, 2]
    add.autotune({"block": (32, 64)})(1, x)
    expect(x, [2, 3], "(add ){7,}add")


def reducing():
    x, out = lent(np.ones(1 << 18)), lent(0)  # so long that it needs a workspace
    for _ in range(3):
        total(x, out)
    expect(out, 1 << 18, "total total total")
    if recorder.installed():
        workspaces_are_reused_only_once_their_launch_has_run(x, out)
        a_workspace_is_cleared_inside_a_capture_and_kept(x, out)


def workspaces_are_reused_only_once_their_launch_has_run(x, out):
    before = recorder.counters()
    for _ in range(20):
        total(x, out)
    assert (recorder.counters() - before).allocations == (recorder.counters() - before).frees == 0
    recorder.take_launches()
    with recorder.busy():
        for _ in range(5):
            total(Interface(x, LEGACY_STREAM), Interface(out, LEGACY_STREAM))  # so that the host need not wait
    assert len({launch.args[2] for launch in recorder.take_launches()}) == 5


def a_workspace_is_cleared_inside_a_capture_and_kept(x, out):
    with on_device(0), recorder.busy():
        stream = made_by("cuStreamCreate", 1)
        before = recorder.counters()
        driver("cuStreamBeginCapture_v2", stream, 0)
        while not (recorder.counters() - before).allocations:  # until the pool is empty
            total(Interface(x, stream), Interface(out, stream))
        driver("cuStreamEndCapture", stream, c.byref(graph := c.c_size_t()))
        driver("cuGraphLaunch", made_by("cuGraphInstantiateWithFlags", graph, 0), stream)
    *_, clearing, launch = recorder.take_last_replay()
    assert launch.args[2] == clearing.start.to_bytes(8, "little") and clearing.value == 0
    gc.collect()
    recorder.take_launches()
    for _ in range(3):
        total(x, out)
    assert launch.args[2] not in {later.args[2] for later in recorder.take_launches()}


def raw_kernels():
    module, x = RawModule(code=RAW), lent([1, 2])
    module.get_function("double_gain")((1,), (1,), ())
    module.get_function("amplify")((1,), (2,), (x,))
    expect(x, [6, 12], "double_gain amplify")
    assert module.get_function("amplify").num_regs > 0
    interface = module.get_global("gain").__cuda_array_interface__
    gain = DLPackArray(interface["data"][0], (), None, f32, (2, 0), None)
    assert interface["shape"] == (4,) and values_of(gain) == (3 if recorder.installed() else 6)
    with pytest.raises(BackendError, match=r"needs CuPy .*cuda13"):
        _ = module.module


def with_a_compiler(bundle):
    driver("cuInit", 0)
    for step in (launching, checking_and_sanitizing, timing_and_tuning, reducing, raw_kernels):
        step()
    major, minor = (made_by("cuDeviceGetAttribute", attribute, 0) for attribute in (75, 76))
    with cubepack.export(bundle, targets=[f"sm_{major}{minor}"]):
        add(1, lent([1, 2]))
        RawModule(code=RAW).get_function("amplify")((1,), (2,), (lent([1, 2]),))
    assert not any(module for name, module in sys.modules.items() if name.startswith("cupy"))


def from_a_bundle(bundle):
    x = lent([1, 2])
    with pytest.raises(BackendError, match=r"NVRTC could not be loaded .*nvrtc13"):
        add(1, x)
    cubepack.load(bundle)
    add(1, x)
    RawModule(code=RAW).get_function("amplify")((1,), (2,), (x,))
    expect(x, [6, 9], "add amplify")
