"""A batch that clears outputs, or whose reductions need a workspace, is still one graph."""

import ctypes
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cubepack import NEW, ZEROS, Batch, In, InOut, LaunchError, Out, Scalar, f32, i32, kernel, reduction
from cubepack.symbols import K, N

from .recorder import Launch, Memset

SPLIT = 1 << 19  # so many elements need a workspace on either back end


@kernel(over="x", axes={"K": "bins"})
def tally(x: In[i32, N], bins: int, weight: Scalar[i32], counts: InOut[i32, K] = ZEROS):
    return "atomicAdd(&counts(x(i)), weight);"


@reduction(combine="a + b", identity="0")
def total(x: In[f32], scale: Scalar[f32], out: Out[f32] = NEW):
    return "scale * x"


def pointers_of(launch):
    return [struct.unpack("P", arg)[0] for arg in launch.args[:-1]]


def workspace_of(nodes):
    """Of the one reduction in a replay, which must come straight after the clearing of that workspace."""
    clearing, launch = nodes
    assert (type(clearing), type(launch), launch.depends_on) == (Memset, Launch, (0,))
    assert (clearing.start, clearing.value) == (pointers_of(launch)[2], 0)
    return clearing.start


def graph_work(used):
    return used.graph_instantiations, used.graph_node_updates, used.graph_launches, used.launches


def test_every_round_starts_from_zeros_and_follows_updates(backend):
    def launches(x, values):
        counting, summing = tally.bind(x, 3, 1), total.bind(values, 1)
        counts, summed = counting(), summing()
        batch, seen = Batch([counting, Batch([summing], repeat=2)], repeat=2), []
        for changes in ({}, {"weight": 5, "scale": 2}):
            batch.update(**changes)
            batch()
            seen.append((counts.tolist(), summed.item()))
        counting.update(x=x[:0])
        summing.update(x=values[:10])
        batch()
        return [*seen, (counts.tolist(), summed.item())]

    seen = backend.run(launches, np.array([0, 2, 2], i32), np.ones(SPLIT, f32))
    assert seen == [([1, 0, 2], SPLIT), ([5, 0, 10], 2 * SPLIT), ([0, 0, 0], 20)]


def test_clearing_is_a_node_ahead_of_each_kernel(recorder):
    import cupy

    counting = tally.bind(cupy.empty(4, i32), 3, 1)
    counts = counting()
    counts.set(np.ones(3, i32))
    batch, before = Batch([counting, counting]), recorder.counters()
    batch(repeat=0)
    assert counts.tolist() == [1, 1, 1]
    batch(repeat=3)
    assert counts.tolist() == [0, 0, 0]
    assert graph_work(recorder.counters() - before) == (1, 0, 3, 0)
    nodes = recorder.take_last_replay()
    assert nodes[::2] == [Memset(counts.data.ptr, 12, 0, ()), Memset(counts.data.ptr, 12, 0, (1,))]
    assert [(node.name, node.depends_on) for node in nodes[1::2]] == [("tally", (0,)), ("tally", (2,))]


def test_an_update_changes_only_the_nodes_that_it_must(recorder):
    import cupy

    x = cupy.empty(4, i32)
    counting = tally.bind(x, 3, 1)
    batch = Batch([counting])
    batch()

    def replayed(**changes):
        counting.update(**changes)
        before = recorder.counters()
        batch()
        return graph_work(recorder.counters() - before)[:2], recorder.take_last_replay()

    assert replayed(weight=2)[0] == (0, 1)
    work, (clearing, launch) = replayed(counts=ZEROS)
    assert (work, clearing.start) == ((0, 2), pointers_of(launch)[1])
    work, (clearing, launch) = replayed(bins=1000, counts=ZEROS)  # the driver need not resize a clearing
    assert (work, clearing.start, clearing.size) == ((1, 0), pointers_of(launch)[1], 4000)
    assert replayed(x=x[:0])[1] == [clearing]

    mine = cupy.asarray(np.ones(1000, i32))
    (launch,) = replayed(x=x, counts=mine)[1]
    assert (pointers_of(launch)[1], mine.get().min()) == (mine.data.ptr, 1)


def test_a_graph_keeps_its_workspace_and_shares_it_with_no_other_launch(recorder):
    import cupy

    summing = total.bind(cupy.empty(SPLIT, f32), 1)
    batch, other, before = Batch([summing]), Batch([summing]), recorder.counters()
    batch()
    kept = workspace_of(recorder.take_last_replay())
    other()
    summing()
    assert len({kept, workspace_of(recorder.take_last_replay()), pointers_of(recorder.last_launch())[2]}) == 3
    batch(repeat=2)
    assert workspace_of(recorder.take_last_replay()) == kept
    assert graph_work(recorder.counters() - before) == (2, 0, 4, 1)


def test_a_launch_that_is_written_out_many_times_has_one_workspace(recorder):
    import cupy

    Batch([Batch([total.bind(cupy.empty(SPLIT, f32), 1)], repeat=100)])()
    nodes = recorder.take_last_replay()
    assert (len(nodes), len({clearing.start for clearing in nodes[::2]})) == (200, 1)


def test_a_workspace_comes_from_the_stream_of_the_replay(recorder):
    import cupy

    allocated = {}

    def allocator(size):
        memory = cupy.get_default_memory_pool().malloc(size)
        allocated[memory.ptr] = cupy.cuda.get_current_stream().ptr
        return memory

    streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(2)]
    with cupy.cuda.using_allocator(allocator):
        batch, before = Batch([total.bind(cupy.empty(SPLIT, f32), 1)]), recorder.counters()
        for stream in (*streams, streams[0], streams[0]):
            with stream:
                batch()
            assert allocated[workspace_of(recorder.take_last_replay())] == stream.ptr
    assert graph_work(recorder.counters() - before) == (1, 4, 4, 0)


def test_the_per_thread_stream_is_another_stream_in_each_thread(recorder):
    import cupy

    def replay():
        with cupy.cuda.Stream.ptds:
            batch()
        return workspace_of(recorder.take_last_replay())

    batch = Batch([total.bind(cupy.empty(SPLIT, f32), 1)])
    with ThreadPoolExecutor(1) as thread:
        assert replay() == replay() != thread.submit(replay).result()


def test_a_capture_gets_the_clearing_and_a_workspace_that_outlives_the_batch(cuda):
    import cupy

    counting = tally.bind(cuda.array(np.array([0, 2, 2], i32)), 3, 1)
    summing = total.bind(cuda.array(np.ones(SPLIT, f32)), 1)
    counts, summed, batch = counting(), summing(), Batch([counting, summing], repeat=2)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        batch()
        batch.update(weight=2, scale=3)
        stream.begin_capture()
        batch()
        graph = stream.end_capture()
        batch()
        if not cuda.executes:
            from . import recorder

            own = recorder.take_last_replay()[2].start
        del batch
        counts.set(np.ones(3, i32))
        graph.launch()
        stream.synchronize()
        if cuda.executes:
            assert (counts.tolist(), summed.item()) == ([2, 0, 4], 3 * SPLIT)
        else:
            nodes = recorder.take_last_replay()
            assert [type(node) for node in nodes] == [Memset, Launch] * 4
            assert counts.tolist() == [0, 0, 0]
            assert own != nodes[2].start != cupy.empty(nodes[2].size, np.uint8).data.ptr


def test_a_failure_to_build_is_raised_and_the_next_call_tries_again(recorder):
    import cupy

    batch = Batch([tally.bind(cupy.empty(4, i32), 3, 1)])
    recorder.fail_next_launch(2)
    with pytest.raises(LaunchError, match=r"Batch\(\): CUDA_ERROR_OUT_OF_MEMORY"):
        batch()
    before = recorder.counters()
    batch()
    assert graph_work(recorder.counters() - before) == (1, 0, 1, 0)


def test_a_driver_with_no_memset_nodes_gets_plain_launches(recorder):
    import cupy

    batch, before = Batch([tally.bind(cupy.empty(4, i32), 3, 1)]), recorder.counters()
    recorder.fail_next_launch(801)
    batch()
    batch()
    assert graph_work(recorder.counters() - before) == (0, 0, 0, 2)


class MemsetParams(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_size_t) for name in ("start", "pitch")),
        *((name, ctypes.c_uint) for name in ("value", "element_bytes")),
        *((name, ctypes.c_size_t) for name in ("width", "height")),
    )


def test_the_recorder_holds_memset_nodes_to_the_drivers_rules(recorder):
    import cupy

    libcuda, byref, invalid_value = ctypes.CDLL("libcuda.so.1"), ctypes.byref, 1
    context, graph, node, executable = (ctypes.c_void_p() for _ in range(4))
    first, second = (cupy.asarray(np.zeros(4, np.uint16)) for _ in range(2))
    managed = cupy.cuda.malloc_managed(8)
    libcuda.cuCtxGetCurrent(byref(context))
    libcuda.cuGraphCreate(byref(graph), 0)

    def add(start, element_bytes, width):
        params = MemsetParams(start, 0, 7, element_bytes, width, 1)
        return libcuda.cuGraphAddMemsetNode(byref(node), graph, None, ctypes.c_size_t(0), byref(params), context)

    def change(start, width):
        params = MemsetParams(start, 0, 9, 2, width, 1)
        return libcuda.cuGraphExecMemsetNodeSetParams(executable, node, byref(params), context)

    start = first.data.ptr
    assert {add(start, 8, 1), add(start + 1, 2, 1), add(start, 2, 0), add(start, 2, 1 << 40)} == {invalid_value}
    assert add(start, 2, 3) == libcuda.cuGraphInstantiateWithFlags(byref(executable), graph, 0) == 0
    assert {change(start, 0), change(start, 4), change(managed.ptr, 3)} == {invalid_value}
    libcuda.cuGraphLaunch(executable, None)
    assert change(second.data.ptr + 2, 3) == 0
    libcuda.cuGraphLaunch(executable, None)
    assert (first.tolist(), second.tolist()) == ([7, 7, 7, 0], [0, 9, 9, 9])
