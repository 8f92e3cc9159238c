"""`k.time` and `k.autotune`."""

import enum
import inspect
import pickle
import sys

import numpy as np
import pytest

from cubepack import (
    NEW,
    NEW_LIKE,
    ZEROS,
    Batch,
    CompileError,
    Const,
    In,
    InOut,
    LaunchError,
    Out,
    Scalar,
    elementwise,
    f32,
    i32,
    kernel,
    reduction,
)
from cubepack.symbols import K, N

from .tunings import tunings as tunings


@kernel(grid="cdiv(N, 32)", block=32, require="N % WORK == 0 or WORK > 100")
def step(x: InOut[f32, N], WORK: Const[int], by: Scalar[f32] = 1.0) -> str:
    """Adds `by`, after wasting some time."""
    return """
    volatile int wasted = 0;
    for (int k = 0; k < WORK; ++k) wasted = wasted + 1;
    if (ABSOLUTE_POS < N) x(ABSOLUTE_POS) += by;
    """


@kernel(over="x")
def compact(x: In[i32, N], count: InOut[i32, N], kept: Out[i32, N], marks: Out[i32, N] = NEW) -> str:
    return "marks(i) = x(i); if (x(i) == 7) kept(atomicAdd(&count(0), 1)) = i;"


SLOW = 3000


def zeros(backend, size):
    return backend.array(np.zeros(size, f32))


def test_time_leaves_the_arguments_as_they_were(backend):
    x, count, kept = map(backend.array, (np.array([1, 7, 2], i32), np.zeros(3, i32), np.full(3, -5, i32)))
    seconds = compact.using(checked=backend.executes).time(x, count, kept)  # a second run on one count would overrun
    assert (backend.numpy(count).tolist(), backend.numpy(kept).tolist()) == ([0] * 3, [-5] * 3)
    assert 0 < seconds < 1 or not backend.executes
    assert compact.time(x[:0], count[:0], kept[:0]) == 0


@pytest.mark.cpu
def test_time_tells_slow_from_fast_and_the_tuner_takes_the_fast():
    x = np.zeros(64, f32)
    assert step.time(x, SLOW) > 5 * step.time(x, 1)
    assert step.autotune({"WORK": (SLOW, 1)}).best(x) == {"WORK": 1}
    assert not x.any()


def test_tuning_leaves_what_one_call_would(backend, tunings):
    tuned, x = step.autotune({"WORK": (1, 2)}, key="N"), np.arange(24, dtype=f32)
    assert backend.run(lambda x: tuned(x[::-2], 0.5), x) is None
    assert x.tolist() == [k + 0.5 * (k % 2) for k in range(24)]
    assert tunings() and list(inspect.signature(tuned).parameters) == ["x", "by"] and tuned.__doc__ == step.__doc__

    tuned, count, kept = compact.autotune({"block": (32, 64)}), np.zeros(3, i32), np.full(3, -5, i32)
    assert backend.run(lambda *args: tuned(*args), np.array([1, 7, 2], i32), count, kept).tolist() == [1, 7, 2]
    assert (count.tolist(), kept.tolist()) == ([1, 0, 0], [1, -5, -5])


def test_it_tunes_once_for_each_bucket_and_a_copy_finds_the_choice(backend, tunings):
    tuned, counts = step.autotune([{"WORK": 1, "block": 32}, {"WORK": 2}], key=("N * 1",)), []
    for size in (6, 8, 10, 16, 6, 0):
        tuned(zeros(backend, size))
        counts.append(tunings())
    assert counts == [1, 1, 2, 2, 2, 2]
    copy = pickle.loads(pickle.dumps(tuned))
    assert copy.best(zeros(backend, 12)) == tuned.best(zeros(backend, 12)) and tunings() == 2
    step.autotune({"WORK": (2, 1)}, key=("N * 1",))(zeros(backend, 6))
    assert tunings() == 3


def test_zeros_are_cleared_for_each_timed_run(backend, tunings):
    @kernel(over="x", checked=backend.executes)
    def pack(x: In[i32, N], count: InOut[i32, *tuple[()]] = ZEROS, kept: Out[i32, N] = ZEROS) -> str:
        return "if (x(i) == 7) kept(atomicAdd(&count(), 1)) = i;"  # a count that was not cleared would overrun

    x = np.array([1, 7, 2], i32)
    assert 0 < pack.time(backend.array(x)) < 1 or not backend.executes
    tuned = pack.autotune({"block": (32, 64)})
    assert [each.tolist() for each in backend.run(lambda x: tuned(x), x)] == [1, [1, 0, 0]] and tunings()


def test_a_reduction_is_timed_and_tuned(backend, tunings):
    @reduction(combine="a + b", identity="0")
    def total(x: In[f32], out: Out[f32] = NEW, WAY: Const[int] = 0) -> str:
        return "WAY == 2 ? 2 * x : x"

    tuned, x = total.autotune({"WAY": (0, 1)}, key="x.size"), np.ones((2, 1 << 18), f32)  # which needs a workspace
    assert 0 < total.time(backend.array(x), axis=1) < 1 or not backend.executes
    assert backend.run(lambda x: tuned(x), x) == x.size and tunings()
    assert backend.run(lambda x: tuned(x, axis=1, keepdims=True), x[:, :8].copy()).tolist() == [[8], [8]]
    if backend.executes:
        with pytest.raises(ValueError, match=r"total\(\): the candidates disagree in 1 of 1 elements"):
            total.autotune({"WAY": (0, 2)})(backend.array(x))
    with pytest.raises(TypeError, match="chooses its own grid and block"):
        total.autotune({"block": (32, 64)})


def test_foreach_tunes_each_bucket_and_runs_each_member_once(backend, tunings):
    @elementwise
    def bump(x: InOut[f32], old: Out[f32] = NEW_LIKE, WAY: Const[int] = 0) -> str:
        return "old = x; x += 1;"

    tuned = bump.autotune([{"WAY": 1, "block": 64}, {"block": 32}], key="x.size")
    sizes = 3, 4, 3000, 4, 0, 3000
    xs = [zeros(backend, size) for size in sizes]
    tuned.foreach(xs)
    olds = tuned.foreach(xs, [zeros(backend, size) for size in sizes])
    for size, x, old in zip(sizes if backend.executes else (), xs, olds, strict=False):
        assert (backend.numpy(x).tolist(), backend.numpy(old).tolist()) == ([2] * size, [1] * size)
    assert tunings() >= 2


@pytest.mark.cpu
def test_candidates_must_agree_on_a_computed_axis():
    @kernel(over="out", axes={"K": "cdiv(N, TILE)"})
    def heads(x: In[f32, N], TILE: Const[int], out: Out[f32, K] = NEW) -> str:
        return "out(i) = x(i * TILE);"

    with pytest.raises(ValueError, match=r"disagree on a shape: out.shape is \(4,\)"):
        heads.autotune({"TILE": (2, 4)})(np.ones(8, f32))


def test_a_warm_call_runs_no_python(backend):
    tuned = step.autotune({"WORK": (1, 2)}, key="N")
    arrays, frames = [zeros(backend, size) for size in (4, 32, 4)], []
    list(map(tuned, arrays))
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame.f_code.co_name))
    try:
        list(map(tuned, arrays))
    finally:
        sys.setprofile(None)
    assert frames == []


def test_the_choice_is_what_launches(recorder, cuda):
    tuned, x = step.autotune([{"WORK": 3, "block": 32}, {"WORK": 2, "block": "32 * WORK"}]), zeros(cuda, 4)
    tuned(x)
    assert recorder.take_launches()[-1].block == (64, 1, 1)
    assert "WORK = 2;" in str(tuned.lower(x)) and ".entry step" in tuned.compile("sm_90", np.zeros(4, f32)).ptx


def test_a_winner_that_fails_a_requirement_later_gives_way(backend, tunings):
    tuned = step.autotune({"WORK": (2, 3)})
    for _ in range(2):
        assert [tuned.best(zeros(backend, size))["WORK"] for size in (4, 9, 8, 3)] == [2, 3, 2, 3]
        tuned = pickle.loads(pickle.dumps(tuned))
    assert tunings() == 2
    with pytest.raises(ValueError, match="N % WORK"):
        tuned(zeros(backend, 5))


def test_a_bound_launch_follows_its_sizes(backend):
    x, y = zeros(backend, 4), zeros(backend, 9)
    bound = step.autotune({"WORK": (2, 3)}, key="N").bind(x)
    assert not backend.numpy(x).any()
    Batch([bound], repeat=2)()
    bound.update(x=y, by=5)
    bound()
    assert (backend.numpy(x)[0], backend.numpy(y)[0]) == (2, 5) or not backend.executes
    with pytest.raises(TypeError, match="no parameter 'WORK'"):
        bound.update(WORK=2)


class Way(enum.Enum):
    RIGHT = 0
    LAZY = 1
    BROKEN = 2


@kernel(over="x")
def copy(x: In[f32, N], out: Out[f32, N] = NEW, way: Const[Way] = Way.RIGHT) -> str:
    return 'static_assert(way != Way::BROKEN, "broken"); if (way == Way::RIGHT || i != 2) out(i) = x(i);'


def test_candidates_that_cannot_launch_are_skipped(backend):
    x = backend.array(np.arange(4, dtype=f32))
    tuned = copy.autotune([{"way": Way.BROKEN}, {"block": 2048}, {"block": 64}])
    assert tuned.best(x) == {"block": 64, "way": Way.RIGHT}
    assert backend.numpy(tuned(x)).tolist() == [0, 1, 2, 3] or not backend.executes
    with pytest.raises(ValueError, match="2048") as raised:
        copy.autotune([{"block": 2048}, {"block": 4096}])(x)
    assert "{'block': 4096}" in "".join(raised.value.__notes__)
    with pytest.raises(CompileError, match="broken"):
        copy.autotune({"way": [Way.BROKEN]})(x)


def test_the_driver_may_refuse_a_candidate_but_a_fault_is_raised(recorder, cuda):
    recorder.fail_next_launch(701)
    assert copy.autotune({"block": (32, 64)}).best(zeros(cuda, 4)) == {"block": 64}
    recorder.fail_next_launch(700)
    with pytest.raises(LaunchError, match="ILLEGAL_ADDRESS"):
        copy.autotune({"block": (64, 32)})(zeros(cuda, 4))


def test_candidates_that_disagree_are_refused(backend):
    if not backend.executes:
        pytest.skip("it compares results")
    x, out = backend.array(np.arange(4, dtype=f32)), backend.array(np.full(4, 9, f32))
    tuned = copy.autotune({"way": (Way.RIGHT, Way.LAZY)})
    for args, wrong in (((x,), "nan"), ((x, out), "9.0")):
        with pytest.raises(
            ValueError, match=rf"copy\(\): .* 1 of 4 .* out\[2\] is 2.0 with .*RIGHT.* {wrong} with .*LAZY"
        ):
            tuned(*args)
    assert backend.numpy(out).tolist() == [9] * 4


def test_a_capture_never_tunes(cuda, tunings):
    import cupy

    tuned, x = step.autotune({"WORK": (3, 2, 1)}), zeros(cuda, 4)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        tuned(x)
        with pytest.raises(ValueError, match="during a capture"):
            step.time(x, 1)
        graph = stream.end_capture()
        assert tunings() == 0
        graph.launch(stream)
        tuned(x)
        stream.synchronize()
    assert tunings() == 1
    assert cuda.numpy(x).tolist() == [2] * 4 or not cuda.executes


@pytest.mark.cpu
@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: step.autotune({"by": (1, 2)}), ValueError, "cannot tune 'by'; it can tune WORK, block"),
        (lambda: step.autotune({"WORK": 4}), TypeError, "a sequence of values for WORK"),
        (lambda: step.autotune({"WORK": ()}), ValueError, "no candidates"),
        (lambda: step.autotune([1, 2]), TypeError, "a list of dicts"),
        (lambda: step.autotune({"WORK": (1, 2.5)}), TypeError, r"step\(\): WORK"),
        (lambda: step.autotune([{"WORK": 1}, {"block": 32}]), ValueError, "lacks WORK"),
        (lambda: step.autotune({"WORK": [1]}, key="Q"), ValueError, "key 'Q' uses Q"),
        (lambda: step.autotune({"WORK": [1]}, key="WORK"), ValueError, "is tuned"),
        (lambda: step.autotune({"WORK": [1]}, key=["N"] * 9), ValueError, "limit is 8"),
        (lambda: copy.autotune({"block": [32]}, key="out.size"), ValueError, "not be allocated yet"),
        (lambda: copy.autotune({"block": [32]}, scratch=["x"]), ValueError, "'x' in scratch, but the outputs are out"),
        (lambda: copy.autotune({"block": [32]}, scratch="out"), ValueError, "nothing to compare"),
        (lambda: copy.autotune({"block": [32]}, scratch=1), TypeError, "names of outputs"),
        (lambda: step.using(grid=None).autotune({"WORK": [1]}), TypeError, "needs a grid"),
        (lambda: step.autotune({"WORK": [1]})(np.zeros(2, f32), WORK=1), TypeError, "unexpected keyword .*'WORK'"),
        (lambda: step.autotune({"WORK": [1]})(np.zeros(2)), TypeError, r"step\(\): x"),
        (lambda: step.autotune({"WORK": [1]})[1, 32], TypeError, "is tuned"),
        (lambda: step.autotune({"WORK": [1]}).autotune({"block": [32]}), TypeError, "tuned already"),
        (lambda: copy.autotune({"block": [32]}).jax_op(), TypeError, "XLA has none"),
        (lambda: copy.autotune({"block": [32]}).using(block=64), TypeError, "block is tuned"),
    ],
)
def test_mistakes_are_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()
