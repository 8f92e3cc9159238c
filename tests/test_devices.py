"""Devices, threads, streams, graphs, launch attributes and the driver's errors."""

import contextlib
import json
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cubepack import NEW, Batch, In, InOut, LaunchError, Out, Scalar, elementwise, f32, i32, kernel
from cubepack.symbols import M, N

from . import recorder as recording_driver
from .programs import run_python, with_driver

cupy = pytest.importorskip("cupy")

COOPERATIVE_LAUNCH, CLUSTER_LAUNCH = 95, 120  # CUdevice_attribute
PER_THREAD_STREAM = 2
GLOBAL_CAPTURE = 0  # torch's mode, and the strictest


@elementwise
def add(a: Scalar[i32], x: InOut[i32]):
    return "x += a;"


@kernel(over="out")
def copy(x: In[f32, M, N], out: Out[f32, M, N] = NEW):
    return "auto [r, c] = pos; out(r, c) = x(r, c);"


@kernel(grid=4, block=32)
def number(out: Out[i32, N]):
    return "out(CUBE_POS) = CUBE_POS;"


def zeros(size=4):
    return cupy.asarray(np.zeros(size, i32))


@pytest.fixture
def two_devices(cuda):
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("there is one device")


@contextlib.contextmanager
def device_without(recorder, attribute):
    former = recorder.set_attribute(attribute, 0)
    try:
        yield
    finally:
        recorder.set_attribute(attribute, former)


def test_a_launch_goes_to_the_arrays_device(cuda, two_devices):
    values = np.arange(6, dtype=f32).reshape(2, 3)
    with cupy.cuda.Device(1):
        x = cuda.array(values.T)
    with cupy.cuda.Stream():  # device 0's, which the launch must not take
        out = copy(x)
        assert cupy.cuda.runtime.getDevice() == 0
    assert out.device.id == 1
    if cuda.executes:
        np.testing.assert_array_equal(out.get(), values.T)
    else:
        assert (recording_driver.last_launch().device, recording_driver.last_launch().stream) == (1, 0)


def test_a_launch_takes_the_current_stream_of_the_arrays_device(recorder):
    with cupy.cuda.Device(1):
        x, stream = zeros(), cupy.cuda.Stream()
        stream.use()
    try:
        add(1, x)
        Batch([add.bind(1, x)])()
    finally:
        with cupy.cuda.Device(1):
            cupy.cuda.Stream.null.use()
    assert [(launch.device, launch.stream) for launch in recorder.take_launches()] == [(1, stream.ptr)] * 2
    assert cupy.cuda.runtime.getDevice() == 0


def test_arrays_on_two_devices_are_refused(two_devices):
    with cupy.cuda.Device(1):
        out = cupy.empty((2, 2), f32)
    with pytest.raises(ValueError, match=r"copy\(\): out is on CUDA device 1, but x is on CUDA device 0"):
        copy(cupy.empty((2, 2), f32), out)


def test_a_fresh_thread_can_launch(cuda):
    @elementwise
    def twice(x: InOut[i32]):
        return "x *= 2;"

    x = zeros()
    add(1, x)
    bound = add.bind(10, x)
    for call in (lambda: add(1, x), bound, Batch([bound]), lambda: twice(x)):
        with ThreadPoolExecutor(1) as thread:
            thread.submit(call).result()
    if cuda.executes:
        assert x.get().tolist() == [44] * 4
    else:
        assert [launch.name for launch in recording_driver.take_launches()[-5:]] == ["add"] * 4 + ["twice"]


@pytest.mark.parametrize("public_only", [0, 1])
def test_cupy_works_in_a_fresh_thread_after_cubepack_has(cuda, public_only):
    program = """
        import cupy, cubepack
        from concurrent.futures import ThreadPoolExecutor
        from tests.test_devices import add, zeros
        x, raw = zeros(), cubepack.RawKernel('extern "C" __global__ void idle() {}', "idle")
        add.compile(None, 1, x)
        cupy.add(x, x, x)
        loads, launches = [lambda: add(1, x), raw.compile], [lambda: add(1, x), lambda: raw((1,), (1,), ())]
        for call in loads + launches:
            with ThreadPoolExecutor(1) as thread:
                thread.submit(call).result()
                thread.submit(cupy.add, x, x, x).result()
    """
    run_python("-c", with_driver(program), CUBEPACK_PUBLIC_API_ONLY=public_only)


def test_a_fresh_thread_stays_on_the_first_device(cuda, two_devices):
    with cupy.cuda.Device(1):
        x = zeros()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(add, 1, x).result()
        assert thread.submit(cupy.cuda.runtime.getDevice).result() == 0


def test_each_thread_launches_on_its_own_stream(recorder):
    x = zeros()
    with cupy.cuda.Stream() as stream, ThreadPoolExecutor(1) as thread:
        thread.submit(add, 1, x).result()
        add(1, x)
        with cupy.cuda.Stream.ptds:
            add(1, x)
    assert [launch.stream for launch in recorder.take_launches()] == [0, stream.ptr, PER_THREAD_STREAM]


def test_threads_that_take_turns_each_follow_their_changing_stream(recorder):
    bound, streams = add.bind(1, zeros()), [cupy.cuda.Stream() for _ in range(6)]

    def launch_on(stream):
        with stream:
            bound()

    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        for turn, stream in enumerate(streams):
            (first, second, second)[turn % 3].submit(launch_on, stream).result()
    assert [launch.stream for launch in recorder.take_launches()] == [stream.ptr for stream in streams]


@pytest.mark.parametrize("per_thread_default", [0, 1])
@pytest.mark.parametrize(("prelude", "reads_table"), [("", True), ("gc.freeze()", False)])
def test_launches_follow_the_stream_with_and_without_its_table(recorder, prelude, reads_table, per_thread_default):
    program = f"""
        import gc, cupy
        from cubepack.interop.cupy_streams import cupy_stream
        from tests import recorder
        from tests.test_devices import add, zeros
        x, outer, used = zeros(), cupy.cuda.Stream(), cupy.cuda.Stream()
        {prelude}
        with outer:
            used.use()
            add(1, x), add(1, x)
            with cupy.cuda.Stream.null:
                add(1, x)
            add(1, x)
        add(1, x)
        default = {PER_THREAD_STREAM * per_thread_default}
        assert [n.stream for n in recorder.take_launches()] == [used.ptr, used.ptr, default, outer.ptr, default]
        print(cupy_stream().reads_table)
    """
    printed = run_python("-c", with_driver(program), CUPY_CUDA_PER_THREAD_DEFAULT_STREAM=per_thread_default)
    assert printed.strip() == str(reads_table)


@pytest.mark.parametrize("start", ["work()", "thread = threading.Thread(target=work); thread.start(); thread.join()"])
def test_a_finalizer_launches_on_its_own_stream_as_its_thread_ends(recorder, start):
    program = f"""
        import os, threading, cupy
        from tests.recorder.library import loaded_library
        from tests.test_devices import add, zeros

        class Flush:
            def __init__(self):
                self.bound, self.stream, self.write = add.bind(1, zeros()), cupy.cuda.Stream(), os.write
                self.last_launch = loaded_library().recorder_last_launch
                self.bound()
                print(self.stream.ptr, flush=True)

            def __del__(self):
                with self.stream:
                    self.bound()
                self.write(1, self.last_launch())

        local = threading.local()

        def work():
            local.flush = Flush()

        {start}
    """
    stream, launch = run_python("-c", with_driver(program)).splitlines()
    assert json.loads(launch)["stream"] == int(stream)


@pytest.mark.parametrize("public_only", [0, 1])
def test_the_per_thread_default_stream_is_followed(cuda, public_only):
    program = """
        import cupy, numpy as np
        from tests.test_devices import add
        x = cupy.asarray(np.zeros(2, "i4"))
        add(1, x)
        stream = cupy.cuda.get_current_stream()
        stream.begin_capture()  # which takes in only what is launched on this stream
        add(1, x)
        graph = stream.end_capture()
        graph.launch(), graph.launch()
        from tests import recorder
        print([n.stream for n in recorder.take_launches()] if recorder.installed() else x.get().tolist())
    """
    settings = {"CUPY_CUDA_PER_THREAD_DEFAULT_STREAM": 1, "CUBEPACK_PUBLIC_API_ONLY": public_only}
    printed = run_python("-c", with_driver(program), **settings)
    assert printed.strip() == str([3, 3] if cuda.executes else [PER_THREAD_STREAM] * 4)


@pytest.mark.parametrize("how", ["call", "bound", "batch"])
def test_a_captured_launch_runs_at_each_replay(cuda, how):
    x = zeros()
    add(0, x)
    launch = {"call": lambda: add(1, x), "bound": add.bind(1, x), "batch": Batch([add.bind(1, x)])}[how]
    cupy.cuda.runtime.deviceSynchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        launch()
        graph = stream.end_capture()
        graph.launch(), graph.launch()
        stream.synchronize()
    if cuda.executes:
        assert x.get().tolist() == [2] * 4
    else:
        origins = [launch.origin for launch in recording_driver.take_launches()[-3:]]
        assert origins == ["captured", "replayed", "replayed"]


def test_a_graph_keeps_the_shapes_it_captured(cuda):
    views = [np.arange(m * n, dtype=f32).reshape(m, n).T for m, n in ((2, 3), (5, 4), (7, 7))]
    *captured, other = [(cuda.array(view), cupy.empty(view.shape, f32)) for view in views]
    copy(*other)
    with cupy.cuda.Stream() as stream:
        stream.begin_capture()
        for pair in captured:
            copy(*pair)
        graph = stream.end_capture()
        copy(*other)
        graph.launch()
        stream.synchronize()
    if cuda.executes:
        for view, (_, out) in zip(views, captured, strict=False):
            np.testing.assert_array_equal(out.get(), view)
    else:
        replayed = [launch.args[-1] for launch in recording_driver.take_launches()[-2:]]
        assert replayed == [copy.pack(*pair) for pair in captured]


def test_a_checked_launch_is_refused_under_capture_and_leaves_it_whole(cuda):
    x, checked = zeros(), add.using(checked=True)
    checked(0, x), add(0, x)
    with cupy.cuda.Stream() as stream:
        stream.begin_capture()
        with pytest.raises(ValueError, match=r"add\(\): a checked launch .* cannot be captured"):
            checked(1, x)
        add(1, x)
        stream.end_capture()


def test_a_checked_launch_leaves_another_streams_capture_whole(cuda):
    x, checked = zeros(), add.using(checked=True)
    checked(0, x)
    capturing, other = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    capturing.begin_capture(GLOBAL_CAPTURE)
    try:
        with other:
            checked(1, x)
    finally:
        capturing.end_capture()  # which raises if it was invalidated


def test_a_driver_error_names_the_kernel_and_restores_the_device(recorder):
    with cupy.cuda.Device(1):
        x = zeros()
    for launch in (lambda: add(1, x), add.bind(1, x)):
        recorder.fail_next_launch(719)
        with pytest.raises(LaunchError, match=r"add\(\): CUDA_ERROR_LAUNCH_FAILED"):
            launch()
        assert cupy.cuda.runtime.getDevice() == 0


@pytest.mark.parametrize(
    ("options", "cluster", "cooperative"),
    [
        ({"cluster": 2}, (2, 1, 1), False),
        ({"cluster": "N // 2"}, (2, 1, 1), False),
        ({"cooperative": True}, None, True),
        ({"cluster": 4, "cooperative": True}, (4, 1, 1), True),
    ],
)
def test_launch_attributes_reach_the_driver(recorder, options, cluster, cooperative):
    out = zeros()
    with cupy.cuda.Stream() as stream:
        number.using(**options)(out)
        Batch([number.using(**options).bind(out)])()
    expected = ((4, 1, 1), (32, 1, 1), cluster, cooperative, stream.ptr, struct.pack("P", out.data.ptr))
    seen = [(n.grid, n.block, n.cluster, n.cooperative, n.stream, n.args[0]) for n in recorder.take_launches()]
    assert seen == [expected] * 2


@pytest.mark.gpu
@pytest.mark.parametrize("options", [{"cluster": 2}, {"cooperative": True}])
def test_special_launches_run(options):
    if "cluster" in options and int(cupy.cuda.Device().compute_capability) < 90:
        pytest.skip("the device has no clusters")
    out = zeros()
    number.using(**options)(out)
    assert out.get().tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("option", "value", "attribute"),
    [("cluster", 2, CLUSTER_LAUNCH), ("cooperative", True, COOPERATIVE_LAUNCH)],
)
def test_special_launches_are_refused_where_they_are_lacking(recorder, option, value, attribute):
    @kernel(grid=2, **{option: value})
    def special(out: Out[i32]):
        return ""

    with device_without(recorder, attribute):
        with pytest.raises(ValueError, match=rf"special\(\): CUDA device 0 \(sm_90\) has no {option} launch"):
            special(zeros())
        assert recorder.take_launches() == []


@pytest.mark.parametrize(("option", "value"), [("cluster", 2), ("cooperative", True)])
def test_special_launches_run_on_the_cpu(option, value):
    out, plain = np.zeros((2, 4), i32)
    number.using(**{option: value})(out)
    number(plain)
    assert out.any() and out.tolist() == plain.tolist()


def test_special_launches_past_their_limits_are_refused(cuda):
    with pytest.raises(ValueError, match=r"grid\.x is 4, not a multiple of the cluster's 3"):
        number.using(cluster=3)(zeros())
    with pytest.raises(ValueError, match="a cluster has 32 blocks, but the limit is 16"):
        number.using(grid=(8, 4), cluster=(8, 4))(zeros(32))
    with pytest.raises(LaunchError, match=r"number\(\): CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE"):
        number.using(grid=100_000, cooperative=True)(zeros(100_000))
