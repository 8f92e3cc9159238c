"""torch's CUDA tensors.

A CPU build of torch cannot allocate one, but its exchange API will wrap CuPy's memory in one. It has no
streams, so for those a copy of the API's table gets a stand-in `current_work_stream`.
"""

import ctypes as c
import types

import numpy as np
import pytest
import torch

from cubepack import Batch, In, InOut, Out, elementwise, f32
from cubepack.interop import torch_autograd, torch_tensors

from ..producers import DLPackArray
from ..test_foreign_arrays import ordering

cupy = pytest.importorskip("cupy")

API_NAME = b"dlpack_exchange_api"
TO_OBJECT, CURRENT_WORK_STREAM = 4, 6  # words of the table

_pointer = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(("PyCapsule_GetPointer", c.pythonapi))
_capsule = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(("PyCapsule_New", c.pythonapi))
_table = (c.c_void_p * 7).from_address(_pointer(torch.Tensor.__dlpack_c_exchange_api__, API_NAME))
_kept = []  # torch and the readers point into these


@elementwise
def add(x: In[f32], total: InOut[f32]):
    return "total += x;"


@elementwise
def copy(x: In[f32], out: Out[f32]):
    return "out = x;"


def tensor_over(array):
    strides = [stride // array.itemsize for stride in array.strides]
    lent = DLPackArray(array.data.ptr, array.shape, strides, array.dtype, (2, array.device.id), array)
    _kept.append(lent)
    tensor = c.py_object()
    c.PYFUNCTYPE(c.c_int, c.c_void_p, c.c_void_p)(_table[TO_OBJECT])(c.byref(lent.managed), c.byref(tensor))
    return tensor.value


@pytest.fixture(params=["exchange API", "attributes"])
def with_streams(request, recorder, monkeypatch):
    """A maker of tensors, and the dict from device to the stream that torch is to call current."""
    streams = {}

    @c.CFUNCTYPE(c.c_int, c.c_int32, c.c_int32, c.POINTER(c.c_void_p))
    def current_work_stream(device_type, device, out):
        out[0] = streams[device].ptr if device_type == 2 else None
        return 0

    table = type(_table)(*_table[:CURRENT_WORK_STREAM], c.cast(current_work_stream, c.c_void_p))
    _kept.extend([table, current_work_stream])
    api = _capsule(table, API_NAME, None) if request.param == "exchange API" else None
    monkeypatch.setattr(torch.Tensor, "__dlpack_c_exchange_api__", api)
    if api is None:
        monkeypatch.setattr(
            torch.cuda,
            "current_stream",
            lambda device: types.SimpleNamespace(cuda_stream=streams[device].ptr),
        )
    monkeypatch.setattr(torch_tensors, "torch_reader", torch_tensors.torch_reader.__wrapped__)

    class Unseen(torch.Tensor):
        """A reader is chosen once for each type."""

    def make():
        tensor = tensor_over(cupy.empty(4, f32))
        tensor.__class__ = Unseen
        return tensor

    return make, streams


def test_a_cuda_tensor_is_launched_on_as_cupys_array_is(cuda):
    values = np.arange(6, dtype=f32).reshape(2, 3).T
    x, out = cuda.array(values), cupy.empty((3, 2), f32)
    tensors = tensor_over(x), tensor_over(out)
    assert copy.explain(*tensors) == copy.explain(x, out)
    copy(*tensors)
    assert [tensor._version for tensor in tensors] == [0, 1]
    if cuda.executes:
        np.testing.assert_array_equal(out.get(), values)
    with pytest.raises(ValueError, match=r"out is on CUDA device 0, but x is on the CPU"):
        copy(torch.ones(3, 2), tensors[1])


def test_launches_go_to_torchs_stream_on_the_tensors_device(recorder, with_streams):
    make, streams = with_streams
    with cupy.cuda.Device(1):
        streams[1], x, total = cupy.cuda.Stream(), make(), make()
    with cupy.cuda.Stream():
        add(x, total)
        add.bind(x, total)()
        Batch([add.bind(x, total)])()
    seen = [(launch.device, launch.stream, launch.origin) for launch in recorder.take_launches()]
    assert seen == [(1, streams[1].ptr, origin) for origin in ("direct", "direct", "replayed")]
    assert total._version == 3


def test_torchs_stream_and_cupys_are_ordered_both_ways(recorder, with_streams):
    make, streams = with_streams
    streams[0] = cupy.cuda.Stream()
    with cupy.cuda.Stream() as stream:
        add(cupy.empty(4, f32), make())
    torchs, cupys = streams[0].ptr, stream.ptr
    assert ordering(recorder) == [(torchs, cupys), ("launch", torchs), (cupys, torchs)]


def test_a_capture_on_torchs_stream_takes_a_launch_that_writes_cupys_array(recorder, with_streams):
    make, streams = with_streams
    streams[0], x, total = cupy.cuda.Stream(), make(), cupy.empty(4, f32)
    streams[0].begin_capture()
    add(x, total)
    streams[0].end_capture()
    assert recorder.last_launch().origin == "captured"
    assert ordering(recorder) == [("launch", streams[0].ptr)]


def test_a_replayed_batch_marks_what_its_later_rounds_write(recorder, with_streams, monkeypatch):
    def mark_written(kernel, written, tensors):
        """A CPU build of torch aborts when it gives a CUDA tensor a history."""
        (out,) = written
        return not out.requires_grad and out.requires_grad_().requires_grad

    monkeypatch.setattr(torch_autograd, "mark_written", mark_written)
    make, streams = with_streams
    streams[0], (x, first, second) = cupy.cuda.Stream(), (make() for _ in range(3))
    batch = Batch([copy.bind(first, second), copy.bind(x.requires_grad_(), first)], repeat=2)
    with torch.no_grad():
        batch()
    assert not first.requires_grad
    batch()
    assert {launch.origin for launch in recorder.take_launches()} == {"replayed"}
    assert first.requires_grad and second.requires_grad
