"""`min_blocks=`, `setmaxnreg`, code that needs sm_90a, and clusters: what a kernel asks of a multiprocessor."""

import pickle
import re

import numpy as np
import pytest

import cubepack
from cubepack import CompileError, Const, In, InOut, Kernel, Out, RawKernel, f32, kernel, reduction
from cubepack.kernels.interface import Handle
from cubepack.symbols import N
from cubepack.tools import bundle_file

pytest.importorskip("cuda.bindings")

X = np.zeros(1024, f32)
SHARE_OUT = """
if (threadIdx.x < 128) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
else asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
x[threadIdx.x] = 1;
"""


@kernel(grid=1, block="THREADS", min_blocks="BLOCKS")
def count(x: InOut[f32, N], THREADS: Const[int] = 96, BLOCKS: Const[int] = 5):
    return "x(UNIT_POS) += 1;"


def specialized(**options):
    return Kernel("specialized", {"x": Out[f32]}, SHARE_OUT, grid=1, block=384, **options)


def bounds(compiled):
    return tuple(int(re.search(rf"\.{name} (\d+)", compiled.ptx)[1]) for name in ("maxntid", "minnctapersm"))


def test_it_changes_no_result(backend):
    backend.run(count, x := X.copy())
    assert x.tolist() == [1] * 96 + [0] * 928


def test_both_figures_reach_the_compiler_and_the_block_is_rounded_only_to_a_warp():
    assert bounds(count.compile("sm_90", X)) == (96, 5)
    assert bounds(count.compile("sm_90", X, 97, 2)) == (128, 2)
    assert bounds(pickle.loads(pickle.dumps(count)).compile("sm_90", X)) == (96, 5)


def test_each_block_of_a_launch_gets_its_own_bound(cuda):
    x = cuda.array(X)
    for threads in range(1, 1025, 31):
        source = str(count[1, threads].lower(x, BLOCKS=1))
        variant = Handle(count[1, threads]).prepare((x, 96, 1), {}).snapshot()[0]
        assert variant.form.threads == -(-threads // 32) * 32
        assert f"__launch_bounds__({variant.form.threads}, 1)" in source


@pytest.mark.parametrize(("threads", "blocks", "most"), [(96, 0, 21), (1024, 3, 2), (32, 33, 32)])
def test_more_than_any_multiprocessor_holds_is_refused(backend, threads, blocks, most):
    with pytest.raises(ValueError, match=f"min_blocks 'BLOCKS' is {blocks}, but must be from 1 to {most}"):
        backend.run(count, X.copy(), threads, blocks)


def test_a_tuner_passes_over_a_count_that_cannot_be():
    assert count.autotune({"BLOCKS": (64, 2)}).best(X.copy()) == {"BLOCKS": 2}


def test_it_must_be_constant_and_have_a_block_to_go_with():
    with pytest.raises(ValueError, match="min_blocks 'N' varies by launch"):
        Kernel("varied", {"x": Out[f32, N]}, "", grid=1, min_blocks="N")
    with pytest.raises(TypeError, match="takes no min_blocks"):

        @reduction(combine="a + b", identity="0", min_blocks=1)
        def total(x: In[f32], out: Out[f32]):
            return "x"


def test_an_ignored_setmaxnreg_says_what_to_set():
    with pytest.raises(CompileError, match=r"specialized\(\): .*'setmaxnreg' ignored.*set min_blocks=1"):
        specialized().compile("sm_90", X)
    assert specialized(min_blocks=1).compile("sm_90", X).registers == 168
    assert "'setmaxnreg' ignored" in specialized(min_blocks=1, checked=True).compile("sm_90", X).log
    assert "to allow debugging" in specialized(min_blocks=1, options=["-G"]).compile("sm_90", X).log


def test_a_raw_kernel_is_told_of_its_launch_bounds(recorder):
    x = pytest.importorskip("cupy").empty(384, f32)
    source = "__global__ void __launch_bounds__({}) k(float* x) {{{}}}"
    for _ in range(2):  # the second comes from the cache
        with pytest.raises(CompileError, match=r"__launch_bounds__\(threads, 1\)"):
            RawKernel(source.format("384", SHARE_OUT), "k")(1, 384, (x,))
    RawKernel(source.format("384, 1", SHARE_OUT), "k")(1, 384, (x,))
    assert recorder.last_launch().block == (384, 1, 1)


def test_compile_narrows_its_target_only_for_code_that_needs_it():
    assert "for sm_90a," in repr(specialized(min_blocks=1).compile("sm_90", X))
    assert "for sm_90," in repr(count.compile("sm_90", X))
    with pytest.raises(CompileError, match="sm_80"):
        specialized(min_blocks=1).compile("sm_80", X)


def test_a_bundle_files_code_under_the_target_that_it_needed_and_by_its_min_blocks(tmp_path):
    with cubepack.export(tmp_path / "bundle", ["sm_90"]):
        specialized(min_blocks=1).pack(X)
        for blocks in (1, 2, None):
            Kernel("plain", {"x": Out[f32]}, "x[0] = 1;", grid=1, block=256, min_blocks=blocks).pack(X)
    entries = bundle_file.read(tmp_path / "bundle").entries
    assert {(each.name, each.target) for each in entries} == {("specialized", "sm_90a"), ("plain", "sm_90")}
    assert len({each.key for each in entries}) == 4


def test_a_cluster_may_have_sixteen_blocks(recorder):
    x = pytest.importorskip("cupy").empty(1024, f32)
    for cluster in [(2, 1, 1), (4, 4, 1)]:
        count.using(grid=(4, 4), cluster=cluster)(x)
        assert recorder.last_launch().cluster == cluster


def test_a_raw_launch_takes_a_cluster(recorder):
    x = pytest.importorskip("cupy").empty(1, f32)
    raw = RawKernel("__global__ void k(float* x) {}", "k")
    raw((16, 2), 32, (x,), cluster=16)
    step = raw.bind((16, 2), 32, (x,), cluster=(4, 2))
    step()
    step.update(cluster=None)
    step()
    assert [each.cluster for each in recorder.take_launches()] == [(16, 1, 1), (4, 2, 1), None]
    with pytest.raises(ValueError, match=r"k\(\): grid.x is 16, not a multiple of the cluster's 3"):
        raw(16, 32, (x,), cluster=3)
