"""Arrays that are known only by DLPack or the CUDA array interface."""

import functools
import gc
import weakref

import numpy as np
import pytest

from cubepack import NEW, Batch, In, Out, bf16, e4m3, e5m2, elementwise, f32, kernel
from cubepack.symbols import T

from .producers import DLPackArray, InterfaceArray, OldDLPackArray, OrderingDLPackArray

CPU, LEGACY_STREAM, NO_ORDERING, GLOBAL_CAPTURE = (1, 0), 1, -1, 0


@kernel(over="out")
def copy(x: In[T], out: Out[T]):
    return "out[i] = x[i];"


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


def lent(array, shape=None, strides=None, cls=DLPackArray, **fields):
    """A NumPy or CuPy array's memory, by DLPack alone."""
    on_host = isinstance(array, np.ndarray)
    pointer, device = (array.ctypes.data, CPU) if on_host else (array.data.ptr, (2, array.device.id))
    return cls(pointer, array.shape if shape is None else shape, strides, array.dtype, device, array, **fields)


def ordering(recorder):
    """The launches and waits since the last look, each wait as (waiting stream, awaited stream)."""
    recorded_on, steps = {}, []
    for step in recorder.take_stream_events():
        if step.kind == "record":
            recorded_on[step.event] = step.stream
        else:
            steps.append(("launch", step.stream) if step.name else (step.stream, recorded_on[step.event]))
    return steps


class Wrapped:
    """NumPy's own capsules, behind a type that is not NumPy's."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("cls", [DLPackArray, OldDLPackArray])
@pytest.mark.parametrize(
    ("shape", "strides", "byte_offset", "expected"),
    [
        ((3,), (1,), 4, [1, 2, 3]),
        ((2, 2), None, 8, [2, 3, 4, 5]),
        ((2, 3), (1, 2), 0, [0, 2, 4, 1, 3, 5]),
        ((3,), (-2,), 20, [5, 3, 1]),
        ((), None, 12, [3]),
    ],
)
def test_dlpack_offsets_and_strides_are_honoured(backend, cls, shape, strides, byte_offset, expected):
    x, out = backend.array(np.arange(6, dtype=f32)), backend.array(np.zeros(len(expected), f32))
    source = lent(x, shape, strides, cls, byte_offset=byte_offset)
    copy(source, lent(out, cls=cls))
    if backend.executes:
        assert backend.numpy(out).tolist() == expected
    else:
        from .recorder import last_launch

        assert int.from_bytes(last_launch().args[0], "little") == x.data.ptr + byte_offset
        assert last_launch().args[-1] == copy.pack(source, out)


@pytest.mark.parametrize("dtype", [*"?bBhHiIlLefdFD", bf16, e4m3, e5m2])
def test_every_dlpack_type_is_read_as_itself(dtype):
    x, out = np.zeros(2, dtype), np.zeros(2, dtype)
    assert copy.lower(Wrapped(x) if isinstance(dtype, str) else lent(x), out) == copy.lower(x, out)


def test_a_real_capsule_is_given_back_after_the_call():
    x, out = np.arange(6, dtype=f32), np.zeros((3, 2), f32)
    alive = weakref.ref(x)
    copy(Wrapped(x.reshape(2, 3).T), Wrapped(out))
    del x
    assert out.tolist() == [[0, 3], [1, 4], [2, 5]]
    assert alive() is None


@pytest.mark.parametrize("flag", [1, 2], ids=["read-only", "a copy"])
def test_a_flagged_capsule_is_an_input_only(backend, flag):
    x, flagged = backend.array(np.ones(2, f32)), lent(backend.array(np.zeros(2, f32)))
    flagged.managed.flags = flag
    with pytest.raises(ValueError, match=r"copy\(\): out is an output, but the array is read-only"):
        copy(x, flagged)
    copy(flagged, x)


@pytest.mark.parametrize(
    ("field", "value", "error", "message"),
    [
        ("version", (2, 0), TypeError, r"uses DLPack 2\.0"),
        ("lanes", 4, TypeError, "has DLPack type .*4 lanes"),
        ("bits", 128, TypeError, "has DLPack type .*128 bits"),
        ("ndim", 65, ValueError, "has rank 65"),
        ("data", None, ValueError, "has 2 elements, but a null pointer"),
        ("byte_offset", 1, ValueError, "is misaligned"),
        ("device", (2, 0), ValueError, "gave a capsule for another device"),
    ],
)
def test_a_capsule_that_cannot_be_read_is_refused(field, value, error, message):
    x = lent(np.zeros(2, f32))
    setattr(x.managed, field, value)
    with pytest.raises(error, match=rf"copy\(\): x {message}"):
        copy(x, np.zeros(2, f32))


def test_another_vendors_device_is_refused():
    x = DLPackArray(4096, (2,), None, f32, (10, 0), None)
    with pytest.raises(TypeError, match=r"x is on DLPack device \(10, 0\), neither the CPU nor CUDA"):
        copy(x, np.zeros(2, f32))


def test_a_producers_own_error_says_which_argument():
    with pytest.raises(BufferError) as caught:
        copy(Wrapped(np.zeros(2, ">f4")), np.zeros(2, f32))
    assert caught.value.__notes__ == ["while reading copy(): x by DLPack"]


def test_outputs_are_allocated_only_by_a_known_library():
    @elementwise
    def add(x: In[f32], y: In[f32], out: Out[f32] = NEW):
        return "out = x + y;"

    x = np.ones(2, f32)
    assert add(lent(x), x).tolist() == [2, 2]
    with pytest.raises(TypeError, match="x is not a NumPy, CuPy or torch array; pass one"):
        add(lent(x), lent(x))


@pytest.mark.parametrize("wrap", [lambda array: array, lent, InterfaceArray])
def test_host_and_device_arrays_do_not_mix(cuda, wrap):
    host, device = np.zeros(2, f32), wrap(cuda.array(np.ones(2, f32)))
    with pytest.raises(ValueError, match=r"out is on the CPU \(host memory\), but x is on CUDA device 0"):
        copy(device, host)
    with pytest.raises(ValueError, match=r"out is on CUDA device 0, but x is on the CPU"):
        copy(lent(host), device)


class RefusesStreams(DLPackArray):
    def __dlpack__(self, *, stream=None, **options):
        if stream is not None:
            raise RuntimeError("no export with a stream")
        return super().__dlpack__(**options)


class KnowsNoStreams(OldDLPackArray):
    def __dlpack__(self):
        return super().__dlpack__()


@pytest.mark.parametrize("cls", [RefusesStreams, KnowsNoStreams])
def test_a_producer_that_takes_no_stream_is_read(backend, cls):
    x, out = backend.array(np.arange(3, dtype=f32)), backend.array(np.zeros(3, f32))
    copy(lent(x, cls=cls), out)
    if backend.executes:
        assert backend.numpy(out).tolist() == [0, 1, 2]


def test_a_producer_that_takes_no_stream_is_ordered_by_the_legacy_one(recorder, cupy):
    x, out = lent(cupy.empty(2, f32), cls=RefusesStreams), cupy.empty(2, f32)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        copy(x, out)
    assert ordering(recorder) == [(stream.ptr, 0), ("launch", stream.ptr), (0, stream.ptr)]


def test_dlpack_is_told_the_stream_at_every_launch(cuda, cupy):
    x, on_host = lent(cuda.array(np.ones(2, f32))), lent(np.ones(2, f32))
    bound = copy.bind(x, cupy.empty(2, f32))
    x.streams.clear()
    bound()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        bound()
        Batch([bound])()
        stream.synchronize()
    copy(on_host, np.zeros(2, f32))
    assert x.streams[0] == LEGACY_STREAM
    assert set(x.streams[1:]) == {stream.ptr}
    assert on_host.streams == [None]


@pytest.mark.parametrize("how", ["call", "bound", "batch"])
def test_a_producer_does_not_order_a_capturing_stream(cuda, cupy, how):
    x, out = lent(cuda.array(np.ones(2, f32)), cls=OrderingDLPackArray), cuda.array(np.zeros(2, f32))
    bound = copy.bind(x, out)
    launch = {"call": lambda: copy(x, out), "bound": bound, "batch": Batch([bound])}[how]
    cupy.cuda.runtime.deviceSynchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture(GLOBAL_CAPTURE)
        try:
            launch()
        finally:
            graph = stream.end_capture()
        assert x.streams[-1] == NO_ORDERING
        graph.launch()
        stream.synchronize()
        if cuda.executes:
            assert out.get().tolist() == [1, 1]
        launch()
        stream.synchronize()
        assert x.streams[-1] == stream.ptr


def test_jax_is_given_no_stream_during_capture(recorder, cupy):
    x, out = lent(cupy.empty(2, f32), cls=type("Array", (DLPackArray,), {"__module__": "jax"})), cupy.empty(2, f32)
    with cupy.cuda.Stream() as stream:
        stream.begin_capture()
        copy(x, out)
        stream.end_capture()
    assert set(x.streams) == {None}
    assert recorder.last_launch().origin == "captured"


@pytest.mark.gpu
def test_interface_views_give_their_values(cuda, cupy):
    values = np.arange(12, dtype=f32).reshape(3, 4)
    stream = cupy.cuda.Stream(non_blocking=True)
    for view in (values, values.T, values[::-1, 1::2], values[:0]):
        out = cupy.empty(view.shape, f32)
        x = InterfaceArray(cuda.array(view))
        copy(x, InterfaceArray(out, stream=stream.ptr))
        np.testing.assert_array_equal(out.get(), view)  # on the stream of x, which must have waited


@pytest.mark.parametrize(
    ("fields", "error", "message"),
    [
        ({"stream": 0}, ValueError, "names the stream 0"),
        ({"mask": object()}, TypeError, "has a mask"),
        ({"typestr": ">f4"}, TypeError, "has dtype >f4, which is byte-swapped"),
        ({"data": None}, TypeError, "has a malformed"),
        ({"strides": (4, 4)}, ValueError, r"has shape \(2,\), but strides \(4, 4\)"),
        ({"strides": (6,)}, ValueError, "is misaligned"),
    ],
)
def test_an_interface_that_cannot_be_read_is_refused(cuda, cupy, fields, error, message):
    with pytest.raises(error, match=rf"copy\(\): x {message}"):
        copy(InterfaceArray(cupy.empty(2, f32), **fields), cupy.empty(2, f32))


def test_an_interface_over_plain_host_memory_is_refused(cuda, cupy):
    host, x = np.zeros(2, f32), cupy.empty(2, f32)
    with pytest.raises(ValueError, match="is not CUDA memory"):
        copy(InterfaceArray(x, data=(host.ctypes.data, False)), x)


def test_a_read_only_interface_is_an_input_only(cuda, cupy):
    x, memory = cupy.empty(2, f32), cupy.empty(2, f32)
    read_only = InterfaceArray(memory, data=(memory.data.ptr, True))
    old_capsule = lent(memory, cls=OldDLPackArray)
    old_capsule.__cuda_array_interface__ = read_only.__cuda_array_interface__
    for array in (read_only, old_capsule):
        with pytest.raises(ValueError, match="out is an output, but the array is read-only"):
            copy(x, array)
        copy(array, x)


def test_an_interface_is_on_the_device_of_its_memory(recorder, cupy):
    with cupy.cuda.Device(1):
        x, out = InterfaceArray(cupy.empty(2, f32)), InterfaceArray(cupy.empty(2, f32))
    copy(x, out)
    assert recorder.last_launch().device == 1


def test_two_streams_are_ordered_both_ways(recorder, cupy):
    theirs, ours = cupy.cuda.Stream(), cupy.cuda.Stream()
    foreign, native = InterfaceArray(cupy.empty(2, f32), stream=theirs.ptr), cupy.empty(2, f32)
    with ours:
        copy(foreign, native)
        assert ordering(recorder) == [(ours.ptr, theirs.ptr), ("launch", ours.ptr), (theirs.ptr, ours.ptr)]
        copy(native, foreign)
        assert ordering(recorder) == [(theirs.ptr, ours.ptr), ("launch", theirs.ptr), (ours.ptr, theirs.ptr)]


@pytest.mark.parametrize("stream", [None, LEGACY_STREAM])
def test_one_stream_needs_no_ordering(recorder, cupy, stream):
    copy(InterfaceArray(cupy.empty(2, f32), stream=stream), cupy.empty(2, f32))
    assert ordering(recorder) == [("launch", 0)]


def test_a_producer_with_both_protocols_has_its_stream_wait_too(recorder, cupy):
    theirs, memory = cupy.cuda.Stream(), cupy.empty(2, f32)
    both = lent(memory)
    both.__cuda_array_interface__ = {**memory.__cuda_array_interface__, "stream": theirs.ptr}
    copy(both, cupy.empty(2, f32))
    assert ordering(recorder) == [(0, theirs.ptr), ("launch", 0), (theirs.ptr, 0)]


@pytest.mark.parametrize("lend", [lent, functools.partial(lent, cls=RefusesStreams), InterfaceArray])
def test_the_host_waits_for_an_array_that_may_change_and_names_no_stream(recorder, cupy, lend):
    memory, native = cupy.empty(2, f32), cupy.empty(2, f32)

    def waits(x, out):
        before = recorder.counters()
        copy(x, out)
        return (recorder.counters() - before).synchronizations

    assert (waits(native, lend(memory)), waits(lend(memory), native)) == (1, 1)
    assert waits(native, InterfaceArray(memory, stream=LEGACY_STREAM)) == 0
    assert waits(InterfaceArray(memory, data=(memory.data.ptr, True)), native) == 0
    other = cupy.cuda.Stream(non_blocking=True)
    other.begin_capture(GLOBAL_CAPTURE)
    assert waits(native, lend(memory)) == 1
    other.end_capture()


def test_a_capture_leaves_other_streams_out_and_keeps_its_loans(recorder, cupy):
    theirs, out = cupy.cuda.Stream(), cupy.empty(2, f32)
    x = InterfaceArray(cupy.empty(2, f32), stream=theirs.ptr)
    alive = weakref.ref(x)
    with cupy.cuda.Stream() as ours:
        ours.begin_capture()
        copy(x, out)
        ours.end_capture()
    assert ordering(recorder) == [("launch", ours.ptr)]
    del x
    copy(InterfaceArray(cupy.empty(2, f32)), out)
    gc.collect()
    assert alive() is not None


@pytest.mark.parametrize("capturing", [False, True], ids=["alone", "while another stream captures"])
def test_a_loan_is_held_until_the_kernel_has_run(recorder, cupy, capturing):
    memory, out, other = cupy.empty(2, f32), cupy.empty(2, f32), cupy.cuda.Stream(non_blocking=True)
    read_only = functools.partial(InterfaceArray, data=(memory.data.ptr, True))
    x = read_only(memory)
    alive = weakref.ref(x)
    with recorder.busy():
        copy(x, out)
        del x
        if capturing:
            other.begin_capture(GLOBAL_CAPTURE)
        copy(read_only(memory), out)
        if capturing:
            other.end_capture()
        assert alive() is not None
    copy(read_only(memory), out)
    assert alive() is None
