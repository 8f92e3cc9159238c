"""The tuner refuses wrong candidates, accepts right ones, and keeps a choice only for as long as it holds."""

import pickle
import shlex
import sys

import numpy as np
import pytest

from cubepack import NEW, ZEROS, Const, In, InOut, Out, bf16, e4m3, elementwise, f16, f32, f64, i32, kernel, u32
from cubepack.backends.cpu.compiler import find_compiler
from cubepack.symbols import K, M, N, S, T
from cubepack.tools.tuning_values import differences

from .tunings import tunings as tunings


@pytest.fixture
def running(backend):
    if not backend.executes:
        pytest.skip("it compares results")
    return backend


def python_frames(call):
    """Of cubepack's. A stand-in driver may allocate in Python."""
    frames = []
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame.f_globals["__name__"]))
    try:
        call()
    finally:
        sys.setprofile(None)
    return [module for module in frames if module.startswith("cubepack")]


@kernel(grid="cdiv(N, 8)", block=8)
def copy(x: In[T, N], out: Out[T, N] = NEW, SKIPPED: Const[int] = -1) -> str:
    return "if (ABSOLUTE_POS < N && ABSOLUTE_POS != SKIPPED) out(ABSOLUTE_POS) = x(ABSOLUTE_POS);"


@pytest.mark.parametrize("order", [(-1, 2), (2, -1)])
@pytest.mark.parametrize("values", [np.array([0, 1, np.nan, 3], f32), np.array([0, 1, -1, 3], i32)], ids=["f32", "i32"])
def test_an_old_right_result_does_not_pass_for_a_new_one(running, values, order):
    """NaN and -1 are also what a new output starts as while it is tuned."""
    x, out = running.array(values), running.array(np.repeat(values, 2)[::2])
    for args in ((x, out), (x,)):
        with pytest.raises(ValueError, match=r"1 of 4 .* out\[2\] is .*-1}, but is not written with {'SKIPPED': 2}"):
            copy.autotune({"SKIPPED": order})(*args)
    np.testing.assert_array_equal(running.numpy(out), values)


def test_candidates_may_all_leave_the_same_elements(running):
    x, out = running.array(np.arange(4, dtype=f32)), running.array(np.array([0, 7, 7, 3], f32))
    copy.autotune([{"SKIPPED": 2}, {"SKIPPED": 2, "block": 16}])(x, out)
    assert running.numpy(out).tolist() == [0, 1, 7, 3]


def test_an_output_that_is_added_to_or_is_an_input_is_not_taken_for_unwritten(running):
    @kernel(grid=1, block="PARTS")
    def add_up(x: In[f32, N], out: Out[f32, M], PARTS: Const[int]) -> str:
        return "float sum = 0; for (Index k = UNIT_POS; k < N; k += PARTS) sum += x(k); atomicAdd(&out(0), sum);"

    out = running.array(np.zeros(2, f32))
    add_up.autotune({"PARTS": (1, 2)})(running.array(np.array([3, -3], f32)), out)
    assert running.numpy(out).tolist() == [0, 0]

    @elementwise
    def relu(x: In[f32], out: Out[f32]) -> str:
        return "out = x < 0 ? 0 : x;"

    x = running.array(np.array([1, -1], f32))
    relu.autotune({"block": (32, 64)})(x, x)
    assert running.numpy(x).tolist() == [1, 0]


def test_a_candidate_with_an_empty_grid_is_compared_too(running):
    tuned = copy.using(grid="N // (SKIPPED + 5)").autotune({"SKIPPED": (2, -1)})
    with pytest.raises(ValueError, match="disagree in 4 of 4"):
        tuned(running.array(np.ones(4, f32)))


@pytest.mark.parametrize(("dtype", "percent"), [(bf16, 15), (f16, 5)])
def test_narrow_floats_may_differ_by_a_last_digit_and_no_more(running, dtype, percent):
    @elementwise
    def scale(x: In[T], out: Out[T], MORE: Const[int]) -> str:
        return "out = float(x) * (1.3f + 0.0013f * MORE);"

    x = running.array(np.random.default_rng(0).uniform(1, 2, 50).astype(dtype))
    out = running.array(np.zeros(50, dtype))
    with pytest.raises(ValueError, match="disagree in 50 of 50"):
        scale.autotune({"MORE": (0, 10 * percent)})(x, out)
    scale.autotune({"MORE": (0, 1)})(x, out)


@pytest.mark.cpu
@pytest.mark.parametrize("dtype", [f32, f64, bf16, f16, np.complex64])
def test_rounding_is_no_disagreement(dtype):
    first = np.array([1, 0, np.nan, np.inf, 2, 3, 6e4, 1, np.inf]).astype(dtype)
    second = np.array([1 + 1e-9, 1e-9, np.nan, np.inf, 2.5, np.nan, 6e4, 0, 5]).astype(dtype)
    assert differences(first, second).nonzero()[0].tolist() == [4, 5, 7, 8]


@pytest.mark.cpu
def test_neither_a_fill_value_nor_eight_bits_hide_a_difference():
    first, second = (np.array([-1e30] * 5 + [last], f32) for last in (1, 1.01))
    assert differences(first, second).nonzero()[0].tolist() == [5]
    assert differences(np.array([1, 1]).astype(e4m3), np.array([1.125, 1.25]).astype(e4m3)).tolist() == [False, True]


@kernel(grid="M", block="THREADS")
def row_sums(x: In[f32, M, N], THREADS: Const[int], DROPPED: Const[int] = 0, out: Out[f32, M] = NEW) -> str:
    return """
    float sum = 0;
    for (Index c = UNIT_POS + DROPPED; c < N; c += THREADS) sum += x(CUBE_POS, c);
    sum = block_sum(sum);
    if (UNIT_POS == 0) out(CUBE_POS) = sum;
    """


@pytest.mark.parametrize(("rows", "scale"), [(1, 1), (5, 1e-12), (1, 1e9)])
def test_sums_that_cancel_are_tuned_and_still_checked(running, rows, scale):
    noise = np.random.default_rng(1).normal(size=(rows, 20000))
    signal = (scale * (noise - noise.mean(1, keepdims=True))).astype(f32)
    x = running.array(signal.copy())
    assert differences(*(running.numpy(row_sums(x, threads)) for threads in (32, 64))).any()
    assert np.abs(running.numpy(row_sums.autotune({"THREADS": (32, 64)})(x))).max() < 1e-2 * scale
    with pytest.raises(ValueError, match="disagree"):
        row_sums.autotune([{"THREADS": 32}, {"THREADS": 32, "DROPPED": 1}])(x)
    np.testing.assert_array_equal(running.numpy(x), signal)


@kernel(grid=1, block=32, shared={"row": (f64, "N * COPIES")})
def staged(x: In[f64, N], COPIES: Const[int], out: Out[f64, N] = NEW, calls: InOut[i32, *tuple[()]] = ZEROS) -> str:
    return """
    volatile int wasted = 0;
    for (int k = 0; k < 30000 * (COPIES == 1); ++k) wasted = wasted + 1;
    for (Index c = UNIT_POS; c < N; c += 32) row[c] = x(c), out(c) = row[c];
    if (UNIT_POS == 0) calls() += 1;
    """


def test_a_winner_that_needs_too_much_shared_memory_later_gives_way(backend, tunings):
    tuned = staged.autotune({"COPIES": (5, 1)}, key="N")
    small, large = (backend.array(np.arange(size, dtype=f64)) for size in (4200, 8000))
    for _ in range(2):
        assert [tuned.best(x)["COPIES"] for x in (small, large, small)] == [5, 1, 5]
        out, calls = map(backend.numpy, tuned(large))
        assert (out.tolist(), calls) == (list(range(8000)), 1) or not backend.executes
        assert python_frames(lambda: (tuned(large), tuned(small), tuned(large))) == []  # noqa: B023
        tuned = pickle.loads(pickle.dumps(tuned))
    assert [tuned.best(x)["COPIES"] for x in (large, small)] == [1, 5] and tunings() == 2
    with pytest.raises(ValueError, match="shared memory"):
        tuned(backend.array(np.zeros(40000)))


@pytest.mark.parametrize(
    "geometry",
    [
        {"grid": 1, "block": "cdiv(N, STEP)"},
        {"grid": (1, "1 + (N // STEP > 1024) * 70000"), "block": 32},
        {"grid": 1, "block": 32, "require": "out.size <= 1024 * STEP"},
    ],
    ids=["block", "grid", "require"],
)
def test_a_winner_gives_way_at_any_other_limit(backend, geometry):
    @kernel(**geometry)
    def first(x: In[f32, N], STEP: Const[int], out: Out[f32, N] = ZEROS) -> str:
        return "volatile int k = 0; while (k < 9000 * (STEP - 1)) k = k + 1; if (!ABSOLUTE_POS) out(0) = x(0);"

    tuned, x = first.autotune({"STEP": (1, 2)}), backend.array(np.ones(1500, f32))
    assert [tuned.best(each)["STEP"] for each in (x[:32], x, x[:32])] == [1, 2, 1]
    assert backend.numpy(tuned(x)).sum() == 1 or not backend.executes


def test_a_bad_argument_does_not_unseat_the_winner(backend):
    tuned, x = staged.autotune({"COPIES": (5, 1)}), backend.array(np.zeros(8))
    assert tuned.best(x, backend.array(np.zeros(8))) == {"COPIES": 5}
    with pytest.raises(ValueError, match="overlaps"):
        tuned(x, x)
    assert tuned.best(x, backend.array(np.zeros(8))) == {"COPIES": 5}


def slow_or_fast(tag):
    @kernel(over="x", preamble=f"// {tag}")
    def bump(x: InOut[f32, N], WASTE: Const[int]) -> str:
        return 'static_assert(WASTE >= 0, "no"); volatile int k = 0; while (k < WASTE) k = k + 1; x(i) += 1;'

    return bump


@pytest.mark.cpu
@pytest.mark.parametrize("later", ["the next call", "another process"])
def test_a_full_disk_is_not_held_against_a_candidate(tmp_path, monkeypatch, later):
    full = tmp_path / "full"
    compiler = tmp_path / "compiler"
    compiler.write_text(
        f"#!/bin/sh\nif [ -e {shlex.quote(str(full))} ]; then\n"
        "echo 'kernel.cpp:9:1: fatal error: error writing to cc1.s: No space left on device'; exit 1\nfi\n"
        f'exec {shlex.join(find_compiler())} "$@"\n'
    )
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    bump, x = slow_or_fast(tmp_path), np.zeros(8, f32)
    bump.compile(None, x, 50000)
    tuned = bump.autotune({"WASTE": (0, 50000)})
    full.touch()
    assert tuned.best(x) == {"WASTE": 50000}
    if later == "another process":
        tuned(x), tuned(x)
        assert python_frames(lambda: tuned(x)) == []  # this one has given up
        tuned = pickle.loads(pickle.dumps(tuned))
    full.unlink()
    assert tuned.best(x) == {"WASTE": 0}


def test_code_that_does_not_compile_is_tried_once(backend, caplog):
    tuned, x = slow_or_fast("").autotune({"WASTE": (-1, 0)}), backend.array(np.zeros(8, f32))
    tuned(x)
    assert python_frames(lambda: tuned(x)) == []
    pickle.loads(pickle.dumps(tuned))(x)
    assert sum(message.startswith("skipped") for message in caplog.messages) == 1


@kernel(grid=("M", "SPLIT"), block=32, axes={"S": "SPLIT"})
def split_k(
    a: In[f32, M, K],
    b: In[f32, K, N],
    SPLIT: Const[int],
    out: Out[f32, M, N] = NEW,
    partials: Out[f32, S, M, N] = NEW,
    done: InOut[u32, M] = ZEROS,
) -> str:
    return """
    const Index row = CUBE_POS_X, part = CUBE_POS_Y;
    for (Index c = UNIT_POS; c < N; c += 32) {
        float sum = 0;
        for (Index k = part; k < K; k += SPLIT) sum += a(row, k) * b(k, c);
        partials(part, row, c) = sum;
    }
    __shared__ bool last;
    __threadfence();
    __syncthreads();
    if (UNIT_POS == 0) last = atomicAdd(&done(row), 1) == SPLIT - 1;
    __threadfence();
    __syncthreads();
    for (Index c = UNIT_POS; last && c < N; c += 32) {
        float sum = 0;
        for (Index s = 0; s < SPLIT; ++s) sum += partials(s, row, c);
        out(row, c) = sum;
    }
    """


def test_split_k_is_tuned_with_its_partial_sums_as_scratch(backend, tunings):
    random = np.random.default_rng(2)
    a, b = random.normal(size=(3, 200)).astype(f32), random.normal(size=(200, 40)).astype(f32)
    tuned = split_k.autotune({"SPLIT": (1, 4)}, key="K", scratch=("partials", "done"))
    for each in (tuned, pickle.loads(pickle.dumps(tuned))):
        out, partials, _ = backend.run(lambda a, b: each(a, b), a, b)  # noqa: B023
        np.testing.assert_allclose(out, a @ b, atol=1e-4)
        assert partials.shape[1:] == (3, 40) and len(partials) in (1, 4)
    assert tunings() == (1 if backend.executes else 2)
    a, b = backend.array(a), backend.array(b)
    assert len(tuned(a, b)[1]) == tuned.best(a, b)["SPLIT"]
    assert tuned.best(a, b, partials=backend.array(np.zeros((4, 3, 40), f32))) == {"SPLIT": 4}
    with pytest.raises(ValueError, match=r"partials.shape is \(1, 3, 40\).* scratch=\('partials',\)"):
        split_k.autotune({"SPLIT": (1, 4)})(a, b)
    if backend.executes:
        with pytest.raises(ValueError, match=r"done\[0\] is 1"):
            split_k.autotune({"SPLIT": (1, 4)}, scratch="partials")(a, b)
    with pytest.raises(ValueError, match="uses SPLIT, which is tuned"):
        split_k.autotune({"SPLIT": (1, 4)}, key="S")


def test_a_key_may_name_a_computed_axis(backend, tunings):
    @kernel(over="out", axes={"K": "N // 2"})
    def evens(x: In[f32, N], out: Out[f32, K] = NEW) -> str:
        return "out(i) = x(2 * i);"

    tuned = evens.autotune({"block": (32, 64)}, key="K")
    assert [len(tuned(backend.array(np.ones(size, f32)))) for size in (6, 9, 10)] == [3, 4, 5] and tunings() == 2


def test_updating_a_bound_launch_tunes_from_cleared_outputs(running):
    @kernel(over="x", checked=True)
    def pack(x: In[i32, N], count: InOut[i32, *tuple[()]] = ZEROS, kept: Out[i32, N] = ZEROS) -> str:
        return "if (x(i) == 7) kept(atomicAdd(&count(), 1)) = i;"  # a count that was not cleared would overrun

    bound = pack.autotune({"block": (32, 64)}).bind(running.array(np.array([7], i32)))
    bound()
    bound.update(x=running.array(np.array([7], i32)))
    assert running.numpy(bound()[0]) == 1
