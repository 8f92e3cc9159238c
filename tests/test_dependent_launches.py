"""`pdl=True`: what the driver is asked, and the order of the machine code."""

import pickle

import numpy as np
import pytest

import cubepack
from benches import sass
from cubepack import NEW, ZEROS, Batch, In, InOut, Kernel, Out, RawKernel, elementwise, f32, kernel, reduction
from cubepack.symbols import N
from cubepack.tools import bundle_file

pytest.importorskip("cuda.bindings")

X = np.arange(64, dtype=f32)
RAW = """__global__ void twice(const float* x, float* out) {
    cudaGridDependencySynchronize();
    out[threadIdx.x] = 2 * x[threadIdx.x];
    cudaTriggerProgrammaticLaunchCompletion();
}"""


@kernel(grid=1, block=64, pdl=True)
def by_grid(x: In[f32, N], out: Out[f32, N] = NEW):
    return """
    cudaTriggerProgrammaticLaunchCompletion();
    cudaGridDependencySynchronize();
    out(UNIT_POS) = 2 * x(UNIT_POS);
    """


@kernel(over="out", pdl=True)
def by_position(x: In[f32, N], out: Out[f32, N] = NEW):
    return "out(i) = 2 * x(i);"


@elementwise(pdl=True)
def by_element(x: In[f32], out: Out[f32] = NEW):
    return "out = 2 * x;"


@reduction(combine="a + b", identity="0", pdl=True)
def total(x: In[f32], out: Out[f32] = NEW):
    return "2 * x"


WALKS = pytest.mark.parametrize("walk", [by_grid, by_position, by_element, total], ids=lambda each: each.__name__)


@pytest.fixture
def arrays(recorder):
    cupy = pytest.importorskip("cupy")
    return cupy.empty(64, f32), cupy.empty(64, f32)


def flags(launches):
    return [each.programmatic for each in launches]


@WALKS
def test_the_result_is_an_ordinary_launchs(backend, walk):
    np.testing.assert_array_equal(backend.run(walk, X), 2 * X.sum() if walk is total else 2 * X)


def test_a_raw_kernel_needs_no_include(backend):
    backend.run(lambda *args: RawKernel(RAW, "twice")(1, 64, args, pdl=True), X, out := np.zeros(64, f32))
    np.testing.assert_array_equal(out, 2 * X)


def test_a_source_may_define_the_calls_itself(backend):
    own = "__device__ void cudaGridDependencySynchronize() {}\n"
    backend.run(lambda *args: RawKernel(own + RAW, "twice")(1, 64, args), X, out := np.zeros(64, f32))
    np.testing.assert_array_equal(out, 2 * X)


@pytest.mark.skipif(not sass.has_tools(), reason="needs nvdisasm")
@WALKS
@pytest.mark.parametrize("arch", ["sm_90", "sm_100"])
def test_no_access_comes_before_the_wait_in_the_machine_code(walk, arch):
    if arch == "sm_100" and pytest.importorskip("cuda.bindings.nvrtc").nvrtcVersion()[1:] < (12, 8):
        pytest.skip("this NVRTC is older than the architecture")
    opcodes = [each.opcode for each in sass.listing_of(walk.compile(arch, X).binary, walk.__name__).instructions]
    accesses = [at for at, opcode in enumerate(opcodes) if opcode.startswith(("LDG", "STG", "ATOMG", "RED."))]
    assert opcodes.index("ACQBULK") < min(accesses)
    assert not any("CONSTANT" in opcode for opcode in opcodes)


def test_without_it_the_same_loads_are_read_only():
    assert "ld.global.nc" in by_grid.using(pdl=False).compile("sm_90", X).ptx
    assert "ld.global.nc" not in by_grid.compile("sm_90", X).ptx
    assert "griddepcontrol" not in by_element.using(pdl=False).compile("sm_90", X).ptx


@WALKS
def test_the_driver_is_asked_for_it(recorder, arrays, walk):
    for each in (walk, walk.using(pdl=False), pickle.loads(pickle.dumps(walk)), walk.bind):
        if callable(step := each(arrays[0])):
            step()
    assert flags(recorder.take_launches()) == [True, False, True, True]


def test_a_raw_launch_asks_call_by_call(recorder, arrays):
    raw = RawKernel(RAW, "twice")
    raw(2, 64, arrays, pdl=True)
    raw(2, 64, arrays)
    raw(2, 64, arrays, pdl=True, cluster=2)
    seen = [(each.programmatic, each.cluster) for each in recorder.take_launches()]
    assert seen == [(True, None), (False, None), (True, (2, 1, 1))]


def test_code_for_an_earlier_architecture_cannot_wait_and_so_does_not_start_early(recorder, arrays):
    old = Kernel("old", {"x": In[f32], "out": Out[f32]}, "out[i] = x[i];", over="x", pdl=True, options=["-arch=sm_80"])
    old(*arrays)
    RawKernel(RAW, "twice", ["-arch=sm_80"])(1, 64, arrays, pdl=True)
    Batch([old.bind(*arrays) for _ in range(8)])()
    assert flags(recorder.take_launches()) == [False] * 10


def test_members_of_a_foreach_share_a_launch_that_waits(recorder, arrays, tmp_path):
    by_element.foreach(list(arrays))
    assert flags(recorder.take_launches()) == [True]
    with cubepack.export(tmp_path / "bundle", ["sm_90"]):
        by_element.foreach([X, X])
        by_element.using(pdl=False).foreach([X, X])
    # Under one key, so only their parts keep code that does not wait from a launch that starts early.
    entries = bundle_file.read(tmp_path / "bundle").entries
    waits = {each.part: "griddepcontrol.wait" in each.artifact().facts["ptx"] for each in entries}
    assert {part[:-1] for part in waits if waits[part]} == {part for part in waits if not waits[part]}
    assert {part[0] for part in waits} == {"variant", "table"}


def test_a_bundles_ordinary_code_never_stands_in():
    from cubepack.kernels.substitutes import VariantPart, substitutes

    ordinary, early = (VariantPart(False, False, None, False, 0, pdl) for pdl in (False, True))
    walk = by_grid._signature.definition.walk.native()
    assert substitutes(early._replace(threads=256), [ordinary.part, early.part], walk) == [early]


def test_a_batchs_graph_has_programmatic_edges_between_kernels_only(recorder, arrays):
    @kernel(over="x", pdl=True)
    def gather(x: In[f32, N], sums: InOut[f32, N] = ZEROS):
        return "sums(i) += x(i);"

    early, ordinary = by_element.bind(*arrays), by_element.using(pdl=False).bind(*arrays)
    Batch([early, early, ordinary, early, gather.bind(arrays[0]), early, early, early])()
    nodes = recorder.take_last_replay()
    assert [getattr(each, "programmatic", None) for each in nodes] == [0, 1, 0, 1, None, 0, 1, 1, 1]
    assert [each.depends_on for each in nodes] == [(), *((at,) for at in range(8))]


def test_a_graph_follows_an_update_of_it(recorder, arrays):
    steps = [RawKernel(RAW, "twice").bind(1, 64, arrays, pdl=True) for _ in range(8)]
    (batch := Batch(steps))()
    steps[3].update(pdl=False)
    steps[4].update(args=arrays[::-1])
    batch()
    assert flags(recorder.take_last_replay()) == [0, 1, 1, 0, 1, 1, 1, 1]


def test_a_capture_keeps_it(recorder, arrays):
    by_element(*arrays)
    with pytest.importorskip("cupy").cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        by_element(*arrays)
        Batch([by_element.bind(*arrays)] * 2)()
        stream.end_capture()
    assert [(each.origin, each.programmatic) for each in recorder.take_launches()[1:]] == [("captured", True)] * 3


@pytest.mark.gpu
def test_a_chain_is_right_on_a_stream_in_a_batch_and_under_capture():
    cupy = pytest.importorskip("cupy")

    @kernel(over="out", pdl=True)
    def turn(x: In[f32, N], out: Out[f32, N]):
        return "out(i) = x((i + N / 2 + 1) % N) + 1;"

    start = np.arange(1 << 14, dtype=f32)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        a, b = cupy.asarray(start), cupy.empty(start.shape, f32)
        steps = [turn.bind(a, b), turn.bind(b, a)] * 50
        for step in steps:
            step()
        Batch(steps)()
        stream.begin_capture()
        Batch(steps)()
        stream.end_capture().launch(stream)
        np.testing.assert_array_equal(a.get(), np.roll(start, -300 * (start.size // 2 + 1)) + 300)
