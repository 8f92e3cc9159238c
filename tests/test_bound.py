import gc
import sys

import numpy as np
import pytest

from cubepack import NEW, Batch, In, InOut, Out, Scalar, elementwise, f32, kernel
from cubepack.symbols import N, T


@kernel(over="x")
def affine(x: InOut[T, N], a: Scalar[T], b: Scalar[T]):
    return "x(i) = a * x(i) + b;"


def test_a_bound_launch_holds_its_arrays_and_takes_updates(backend):
    @elementwise
    def scale(a: Scalar[T], x: In[T], out: Out[T] = NEW):
        return "out = a * x;"

    def launches(x):
        bound = scale.bind(2.0, x[::-1])
        gc.collect()
        first = bound()
        bound.update(a=3.0, x=x, out=NEW)
        with pytest.raises(ValueError, match="does not broadcast"):
            bound.update(a=100.0, x=x[:2])
        with pytest.raises(TypeError, match="no parameter 'z'"):
            bound.update(z=1)
        with pytest.raises(TypeError, match="takes no arguments"):
            bound(1)
        return first, bound()

    first, second = backend.run(launches, np.arange(3, dtype=f32))
    assert (first.tolist(), second.tolist()) == ([4, 2, 0], [0, 3, 6])


def test_a_batch_runs_in_order_repeats_and_follows_updates(backend):
    def launches(x):
        double, add, idle = affine.bind(x, 2, 0), affine.bind(x, 1, 1), affine.bind(x[:0], 0, 0)
        batch = Batch([double, idle, add])
        batch(repeat=2)  # 0, 1, 2, 3
        batch(repeat=0)
        add.update(b=10)
        batch()  # 16
        idle.update(x=x[:1], a=1, b=100)
        Batch(batch.launches, repeat=2)()  # 142, 394 and 42, 94
        double.update(x=x[:0])
        batch()

    x = np.zeros(2, f32)
    backend.run(launches, x)
    assert x.tolist() == [504, 104]


def test_bad_batches_are_refused(cuda):
    on_host = affine.bind(np.zeros(1, f32), 1, 1)
    with pytest.raises(ValueError, match=r"the CPU.*CUDA device 0"):
        Batch([on_host, affine.bind(cuda.array(np.zeros(1, f32)), 1, 1)])
    with pytest.raises(TypeError, match="what bind"):
        Batch([affine])
    with pytest.raises(ValueError, match="repeat is -1"):
        Batch([on_host])(repeat=-1)


def test_a_batch_is_one_graph_whose_nodes_are_updated_in_place(recorder):
    import cupy

    x = cupy.empty(4, f32)
    members = [affine.bind(x, 1, k) for k in range(3)]
    batch, before = Batch(members), recorder.counters()
    batch()
    members[1].update(b=7)
    recorder.take_launches()
    with cupy.cuda.Stream() as stream:
        batch(repeat=2)
        members[0]()
    used, launches = recorder.counters() - before, recorder.take_launches()
    assert (used.graph_instantiations, used.graph_node_updates, used.graph_launches, used.launches) == (1, 1, 3, 1)
    assert [launch.args[-1] for launch in launches] == [affine.pack(x, 1, b) for b in (0, 7, 2, 0, 7, 2, 0)]
    assert {launch.stream for launch in launches} == {stream.ptr}


def test_a_batch_works_inside_a_capture(cuda):
    import cupy

    x = cuda.array(np.zeros(2, f32))
    batch = Batch([affine.bind(x, 2, 0), affine.bind(x, 1, 1)], repeat=2)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        batch()
        graph = stream.end_capture()
        graph.launch()
        graph.launch()
        stream.synchronize()
    if cuda.executes:
        assert cuda.numpy(x).tolist() == [15, 15]
    else:
        from . import recorder

        assert [launch.origin for launch in recorder.take_launches()[-12:]] == ["captured"] * 4 + ["replayed"] * 8


def test_a_warm_launch_only_launches(recorder):
    import cupy

    x = cupy.empty(4, f32)[::2]
    bound, before = affine.bind(x, 1, 1), recorder.counters()
    affine(x, 1, 1)
    bound()
    used = recorder.counters() - before
    assert (used.launches, used.allocations, used.copies, used.synchronizations, used.module_loads) == (2, 0, 0, 0, 0)


def test_a_warm_call_runs_no_python(backend):
    x, calls = backend.array(np.zeros(4, f32)), []
    bound = affine.bind(x, 1, 1)
    sys.setprofile(lambda frame, event, arg: calls.append(frame.f_code.co_name) if event == "call" else None)
    try:
        affine(x, 1, b=2.0)
        affine[1, 32](x, 1, 2)
        bound()
    finally:
        sys.setprofile(None)
    assert calls == []


def test_a_kept_geometry_is_not_changed_by_the_next():
    x = np.zeros(4, f32)
    kept, bound = affine[1, 32], affine[1, 2].bind(x, 1, 1)
    assert affine[1, 64].lower(x, 1, 1).cube_dim.x == 64
    assert affine[1, 128].using(checked=False).lower(x, 1, 1).cube_dim.x == 128
    assert kept.lower(x, 1, 1).cube_dim.x == 32
    affine[0, 1](x, 1, 1)
    bound.update(b=2)
    bound()
    assert x.tolist() == [2] * 4
