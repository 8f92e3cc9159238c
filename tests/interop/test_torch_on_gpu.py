"""A CUDA build of torch, with its own streams, caching allocator and graphs."""

import numpy as np
import pytest
import torch

from cubepack import NEW, Batch, In, InOut, Out, elementwise, i32
from cubepack.symbols import T

from ..slow_kernels import ROUNDS, each_way_to_launch, quick_copy, slow_copy

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no GPU")]


@elementwise
def copy(x: In[T], out: Out[T] = NEW):
    return "out = x;"


@elementwise
def add(x: In[i32], total: InOut[i32]):
    return "total += x;"


def full(value):
    return torch.full((4,), value, dtype=torch.int32, device="cuda")


def values_of(tensor):
    torch.cuda.synchronize()
    return tensor.tolist()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64, torch.bool], ids=str)
def test_a_view_is_read_and_the_new_output_is_torchs(dtype):
    values = (torch.arange(12).reshape(3, 4) % 5).to(dtype)
    x = values.cuda()
    out = copy(x.T[1:])
    assert (out.device, out.dtype) == (x.device, dtype)
    assert values_of(out) == values.T[1:].tolist()


@each_way_to_launch
def test_a_launch_keeps_its_place_among_torchs_work_on_a_side_stream(prepared):
    x, y, side = full(0), full(0), torch.cuda.Stream()
    launch = prepared(slow_copy, x, y)
    for value in ROUNDS:
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            x.fill_(value)
            launch()
            x.fill_(-1)
            z = y.clone()
        assert values_of(z) == [value] * 4


def test_torchs_side_stream_and_cupys_wait_for_each_other():
    import cupy

    x, out, side = cupy.asarray(np.zeros(4, i32)), full(0), torch.cuda.Stream()
    rubbish, cupys = cupy.asarray(np.full(4, -1, i32)), cupy.cuda.Stream(non_blocking=True)
    for value in ROUNDS:
        source = cupy.asarray(np.full(4, value, i32))
        torch.cuda.synchronize()
        with cupys, torch.cuda.stream(side):
            slow_copy(source, x)
            slow_copy(x, out)  # the only one on torch's stream
            quick_copy(rubbish, x)
        assert values_of(out) == [value] * 4


def test_a_new_output_comes_from_the_caching_allocator_and_goes_back():
    x = full(1)
    before = torch.cuda.memory_allocated()
    out = copy(x)
    assert torch.cuda.memory_allocated() > before
    del out
    assert torch.cuda.memory_allocated() == before


def test_a_freed_input_is_read_before_its_memory_is_used_again():
    with torch.cuda.stream(torch.cuda.Stream()):
        out = full(0)
        for value in ROUNDS:
            x = full(value)
            freed = x.data_ptr()
            slow_copy(x, out)
            del x
            successors = [full(-1) for _ in range(64)]
            assert freed in [each.data_ptr() for each in successors]
            assert values_of(out) == [value] * 4
            del successors


@each_way_to_launch
def test_a_captured_launch_runs_at_each_replay_and_not_before(prepared):
    x, total, graph = full(1), full(0), torch.cuda.CUDAGraph()
    launch = prepared(add, x, total)
    launch()
    with torch.cuda.graph(graph):
        launch()
    assert values_of(total) == [1] * 4
    graph.replay()
    x.fill_(10)
    graph.replay()
    assert values_of(total) == [12] * 4


def test_a_new_output_is_allocated_during_capture():
    x, graph = full(1), torch.cuda.CUDAGraph()
    copy(x)
    with torch.cuda.graph(graph):
        out = copy(copy(x))
    x.fill_(7)
    graph.replay()
    assert values_of(out) == [7] * 4


def test_dropping_a_batch_leaves_a_capture_whole():
    x, total, graph = full(1), full(0), torch.cuda.CUDAGraph()
    batch = Batch([add.bind(x, total)] * 2)
    batch(), batch()
    with torch.cuda.graph(graph):
        del batch
        add(x, total)
    graph.replay()
    assert values_of(total) == [5] * 4
