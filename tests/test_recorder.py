"""The recording driver itself, driven by plain CuPy, so that other tests can trust what it reports."""

import ctypes
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests import recorder

if not recorder.installed():
    pytest.skip("another driver answers", allow_module_level=True)

cupy = pytest.importorskip("cupy")
DriverError = cupy.cuda.driver.CUDADriverError
libcuda = ctypes.CDLL("libcuda.so.1")
CAPTURE_UNSUPPORTED, CAPTURE_INVALIDATED, CAPTURE_ISOLATION = 900, 901, 905

SOURCE = r"""
struct Wide { int values[2000]; };
__constant__ int table[3] = {4, 5, 6};
extern "C" __global__ void mixed(char tag, float* out, short count, double scale) {
    __shared__ float tile[100];
    tile[threadIdx.x] = tag * scale + table[count];
    __syncthreads();
    out[0] = tile[count];
}
extern "C" __global__ void wide(int* out, Wide wide) { out[0] = wide.values[threadIdx.x]; }
extern "C" __global__ void idle() {}
"""


class KernelNodeParams(ctypes.Structure):
    _fields_ = (
        ("function", ctypes.c_void_p),
        ("grid_block_shared", ctypes.c_uint * 7),
        ("params_extra_kernel_context", ctypes.c_void_p * 4),
    )


@pytest.fixture
def module():
    return cupy.RawModule(code=SOURCE)


@pytest.fixture
def idle(module):
    return module.get_function("idle")


def mixed_args():
    return np.int8(7), cupy.empty(1, "f4"), np.int16(2), 1.5


def bare_launch(function: int) -> int:
    return libcuda.cuLaunchKernel(ctypes.c_void_p(function), 1, 1, 1, 1, 1, 1, 0, None, None, None)


def end_capture(stream) -> int:
    return libcuda.cuStreamEndCapture(ctypes.c_void_p(stream.ptr), ctypes.byref(ctypes.c_void_p()))


def test_copies_and_memsets_take_effect():
    host = np.arange(12.0).reshape(3, 4)
    np.testing.assert_array_equal(cupy.asarray(host)[1:].get(), host[1:])
    filled = cupy.asarray(np.ones(10_000, "u1"))
    filled[1:].data.memset(0, 9_998)
    assert np.flatnonzero(filled.get()).tolist() == [0, 9_999]


def test_pointers_know_their_device():
    with cupy.cuda.Device(1):
        array = cupy.empty(8)
    assert cupy.cuda.runtime.pointerGetAttributes(array[3:].data.ptr).device == 1
    assert cupy.cuda.runtime.getDevice() == 0


def test_arguments_are_cut_by_the_compiled_layout(module):
    args = mixed_args()
    module.get_function("mixed")((3, 2), (64,), args, shared_mem=128)
    launch = recorder.last_launch()
    assert (launch.name, launch.grid, launch.block) == ("mixed", (3, 2, 1), (64, 1, 1))
    assert launch.args == (b"\7", struct.pack("P", args[1].data.ptr), b"\2\0", struct.pack("d", 1.5))
    assert launch.offsets == (0, 8, 16, 24)
    assert (launch.shared_bytes, launch.static_shared_bytes) == (128, 400)


def test_a_parameter_above_4096_bytes_arrives_whole(module):
    wide = np.arange(2000, dtype="i4").view([("values", "i4", 2000)])
    module.get_function("wide")((1,), (1,), (cupy.empty(1, "i4"), wide))
    assert recorder.last_launch().args[1] == wide.tobytes()


def test_globals_hold_their_initial_values(module):
    assert cupy.ndarray(3, "i4", module.get_global("table")).get().tolist() == [4, 5, 6]


def test_a_warm_elementwise_call_counts_as_one_launch():
    double = cupy.ElementwiseKernel("T x", "T y", "y = 2 * x", "twice")
    x, y = cupy.empty(4), cupy.empty(4)
    double(x, y)
    before = recorder.counters()
    double(x, y)
    assert recorder.counters() - before == recorder.Counters(launches=1)


@pytest.mark.parametrize(("grid", "block"), [((1, 65536), (1,)), ((1,), (33, 32)), ((1,), (1, 1, 65))])
def test_geometry_past_the_limits_is_refused(idle, grid, block):
    with pytest.raises(DriverError, match="INVALID_VALUE"):
        idle(grid, block, ())


def test_large_shared_memory_needs_the_opt_in(module):
    mixed, room = module.get_function("mixed"), 227 * 1024 - 400
    with pytest.raises(DriverError):
        mixed((1,), (1,), mixed_args(), shared_mem=48 * 1024 - 399)
    with pytest.raises(DriverError):
        mixed.max_dynamic_shared_size_bytes = room + 1
    mixed.max_dynamic_shared_size_bytes = room
    mixed((1,), (1,), mixed_args(), shared_mem=room)
    assert recorder.last_launch().shared_bytes == room


def test_a_launch_needs_its_own_context(idle):
    invalid_context, invalid_handle = 201, 400
    function = idle.kernel.ptr
    assert bare_launch(function) == 0
    with ThreadPoolExecutor(1) as new_thread:
        assert new_thread.submit(bare_launch, function).result() == invalid_context
    with cupy.cuda.Device(1):
        assert bare_launch(function) == invalid_handle


def test_stream_events_are_logged_in_order(idle):
    first, second = cupy.cuda.Stream(), cupy.cuda.Stream()
    recorder.take_stream_events()
    event = first.record()
    second.wait_event(event)
    with second:
        idle((1,), (1,), ())
    assert recorder.take_stream_events() == [
        recorder.StreamEvent("record", first.ptr, event.ptr),
        recorder.StreamEvent("wait", second.ptr, event.ptr),
        recorder.StreamEvent("launch", second.ptr, name="idle"),
    ]


def test_a_captured_launch_is_replayed(idle):
    recorder.take_launches()
    with cupy.cuda.Stream() as stream:
        stream.begin_capture()
        idle((5,), (1,), ())
        assert stream.is_capturing()
        stream.end_capture().launch()
    launches = recorder.take_launches()
    assert [(launch.origin, launch.grid[0]) for launch in launches] == [("captured", 5), ("replayed", 5)]


def test_a_graph_node_can_be_updated(idle):
    graph, first, second, executable = (ctypes.c_void_p() for _ in range(4))
    params, byref = KernelNodeParams(idle.kernel.ptr, (1, 1, 1, 1, 1, 1, 0)), ctypes.byref
    one = ctypes.c_size_t(1)
    libcuda.cuGraphCreate(byref(graph), 0)
    libcuda.cuGraphAddKernelNode_v2(byref(first), graph, None, ctypes.c_size_t(0), byref(params))
    libcuda.cuGraphAddKernelNode_v2(byref(second), graph, byref(first), one, byref(params))
    libcuda.cuGraphInstantiateWithFlags(byref(executable), graph, 0)
    params.grid_block_shared[0] = 9
    libcuda.cuGraphExecKernelNodeSetParams_v2(executable, second, byref(params))
    recorder.take_launches()
    libcuda.cuGraphLaunch(executable, None)
    assert [(node.grid[0], node.depends_on) for node in recorder.take_launches()] == [(1, ()), (9, (0,))]


def test_an_injected_failure_strikes_once(idle):
    recorder.fail_next_launch(719)
    with pytest.raises(DriverError, match="CUDA_ERROR_LAUNCH_FAILED"):
        idle((1,), (1,), ())
    idle((1,), (1,), ())


def test_an_overridden_limit_is_reported_and_enforced(idle):
    max_grid_x = cupy.cuda.runtime.cudaDevAttrMaxGridDimX
    former = recorder.set_attribute(max_grid_x, 10)
    try:
        assert cupy.cuda.runtime.deviceGetAttribute(max_grid_x, 0) == 10
        with pytest.raises(DriverError):
            idle((11,), (1,), ())
    finally:
        recorder.set_attribute(max_grid_x, former)


def test_cuda_core_launches_with_a_cluster():
    core = pytest.importorskip("cuda.core")
    device = core.Device()
    device.set_current()
    program = core.Program(SOURCE, "c++", core.ProgramOptions(arch="sm_90"))
    kernel, stream = program.compile("cubin").get_kernel("idle"), device.create_stream()
    core.launch(stream, core.LaunchConfig(grid=3, cluster=2, block=32), kernel)
    launch = recorder.last_launch()
    assert (launch.cluster, launch.block, launch.stream) == ((2, 1, 1), (32, 1, 1), int(stream.handle))


@pytest.mark.parametrize(("mode", "survives"), [(0, False), (1, False), (2, True)], ids=["global", "thread", "relaxed"])
def test_destroying_a_graph_invalidates_a_strict_capture(mode, survives):
    graph, executable, stream = ctypes.c_void_p(), ctypes.c_void_p(), cupy.cuda.Stream()
    libcuda.cuGraphCreate(ctypes.byref(graph), 0)
    libcuda.cuGraphInstantiateWithFlags(ctypes.byref(executable), graph, 0)
    stream.begin_capture(mode)
    statuses = libcuda.cuGraphExecDestroy(executable), end_capture(stream)
    assert statuses == ((0, 0) if survives else (CAPTURE_UNSUPPORTED, CAPTURE_INVALIDATED))


def test_waiting_for_work_outside_a_capture_invalidates_it():
    stream, event = cupy.cuda.Stream(), cupy.cuda.Stream().record()
    stream.begin_capture()
    status = libcuda.cuStreamWaitEvent(ctypes.c_void_p(stream.ptr), ctypes.c_void_p(event.ptr), 0)
    assert (status, end_capture(stream)) == (CAPTURE_ISOLATION, CAPTURE_INVALIDATED)


def test_cupy_trusts_a_context_that_it_once_saw(idle):
    def launch_under_a_pushed_context_and_then_without():
        context = ctypes.c_void_p()
        libcuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        libcuda.cuCtxPushCurrent_v2(context)
        idle((1,), (1,), ())
        libcuda.cuCtxPopCurrent_v2(None)
        idle((1,), (1,), ())

    with ThreadPoolExecutor(1) as thread, pytest.raises(DriverError, match="INVALID_CONTEXT"):
        thread.submit(launch_under_a_pushed_context_and_then_without).result()
