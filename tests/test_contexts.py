"""Which context a launch goes to when one other than the primary is current."""

from types import SimpleNamespace

import numpy as np
import pytest

from cubepack import Batch, Const, InOut, LaunchError, RawKernel, elementwise, f32, kernel
from cubepack.symbols import N

from .other_contexts import GreenContext, current_context, regular_context
from .tunings import tunings as tunings

cupy = pytest.importorskip("cupy")


@elementwise
def bump(x: InOut[f32]) -> str:
    return "x += 1;"


def contexts_of(recorder):
    return {launch.context for launch in recorder.take_launches()}


def test_every_kind_of_launch_stays_in_a_green_context(recorder):
    x, green = cupy.empty(4, f32), GreenContext()
    idle = RawKernel('extern "C" __global__ void idle() {}', "idle")
    batch = Batch([bump.bind(x)], repeat=2)
    batch()
    (primary,) = contexts_of(recorder)
    checked, tuned = bump.using(checked=True), bump.autotune({"block": (32, 64)})
    with green:
        for call in (bump, checked, bump.time, tuned, lambda x: bump.foreach([x]), lambda x: idle((1,), (1,), ())):
            call(x)
            assert contexts_of(recorder) == {green.handle} == {current_context()}
        batch()
        assert contexts_of(recorder) == {green.handle}
    green.destroy()  # what was first loaded under it must outlast it
    checked(x), batch(), idle((1,), (1,), ())
    assert contexts_of(recorder) == {primary}


def test_a_batch_follows_a_green_contexts_stream(recorder):
    x, green = cupy.empty(4, f32), GreenContext()
    raw = RawKernel('extern "C" __global__ void touch(float* x) { *x = 1; }', "touch")
    Batch([raw.bind((1,), (1,), (x,), stream=SimpleNamespace(ptr=green.new_stream()))], repeat=2)()
    assert contexts_of(recorder) == {green.handle}


def test_any_other_context_gives_way_to_the_primary_one(recorder):
    x = cupy.empty(4, f32)
    bump(x)
    primary = contexts_of(recorder)
    for other in (GreenContext(device=1), regular_context()):
        with other:
            current = current_context()
            bump(x), bump.time(x)
            assert contexts_of(recorder) == primary and current_context() == current


def test_a_winner_whose_cooperative_grid_grows_too_large_gives_way(cuda):
    @kernel(grid="cdiv(N, EACH)", block=1024, cooperative=True)
    def first(x: InOut[f32, N], EACH: Const[int]) -> str:
        return "volatile int k = 0; while (k < 99 * (EACH - 1) * !ABSOLUTE_POS) k = k + 1;"

    tuned, x = first.autotune({"EACH": (1, 100)}), cuda.array(np.zeros(2000, f32))
    assert [tuned.best(each)["EACH"] for each in (x[:1], x)][1] == 100
    with pytest.raises(LaunchError, match=r"COOPERATIVE_LAUNCH_TOO_LARGE: the grid has 2000 blocks, but only \d+"):
        first(x, 1)
