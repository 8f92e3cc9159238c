"""The warp-specialized GEMM is right and clean. Any wrong wait, fence, arrival, phase or count is reported."""

from types import SimpleNamespace
from typing import Annotated

import numpy as np
import pytest

from cubepack import In, Kernel, LaunchError, Out, SanitizerError, TensorMap, bf16, f32, sanitize
from cubepack.symbols import K, M, N

from .examples import EXAMPLES, load_example

pytestmark = pytest.mark.slow


# What is changed, to what, and the kind of finding. All are compiled as one kernel, and an argument picks among them.
FULL, EMPTY = "full[turn.stage].wait(turn.parity);", "empty[turn.stage].wait(turn.parity ^ 1);"
EXPECT = "full[turn.stage].arrive_expecting(STAGE_BYTES);"
RELEASE, LAST_RELEASE = (
    "if (step && thread == 0) empty[last_stage].arrive();",
    "if (thread == 0) empty[last_stage].arrive();",
)
MUTANTS = {
    "a full barrier that counts two": ("full[UNIT_POS].initialize(1);", "full[UNIT_POS].initialize(2);", "barrier"),
    "an empty barrier that counts one": ("empty[UNIT_POS].initialize(2);", "empty[UNIT_POS].initialize(1);", "barrier"),
    "an empty barrier that counts three": (
        "empty[UNIT_POS].initialize(2);",
        "empty[UNIT_POS].initialize(3);",
        "barrier",
    ),
    "no barrier after initializing": ("__syncthreads();", "", "race"),
    "no wait for an empty stage": (EMPTY, "", "race"),
    "the producer's phase": (EMPTY, "empty[turn.stage].wait(turn.parity);", "barrier"),
    "a producer that never changes phase": (EMPTY, "empty[turn.stage].wait(1);", "race"),
    "no arrival of the producer": (EXPECT, "", "barrier"),
    "no bytes expected": (EXPECT, "full[turn.stage].arrive();", "race"),
    "too few bytes": (EXPECT, "full[turn.stage].arrive_expecting(128 * 64 * 2);", "race"),
    "too many bytes": (EXPECT, "full[turn.stage].arrive_expecting(STAGE_BYTES + 16);", "barrier"),
    "no wait for a full stage": (FULL, "", "race"),
    "the consumers' phase": (FULL, "full[turn.stage].wait(turn.parity ^ 1);", "race"),
    "consumers that never change phase": (FULL, "full[turn.stage].wait(0);", "race"),
    "no fence before the products": ("fence_sums(sums);", "", "race"),
    "no commit of the products": ("commit_products();", "", "race"),
    "no wait in the loop": ("wait_for_products<1>(sums);", "", "race"),
    "a loose wait in the loop": ("wait_for_products<1>(sums);", "wait_for_products<2>(sums);", "race"),
    "no release in the loop": (RELEASE, "", "barrier"),
    "a release of the stage in flight": (RELEASE, "if (step && thread == 0) empty[turn.stage].arrive();", "barrier"),
    "no wait after the loop": ("wait_for_products<0>(sums);", "", "race"),
    "a loose wait after the loop": ("wait_for_products<0>(sums);", "wait_for_products<1>(sums);", "race"),
    "no release after the loop": (LAST_RELEASE, "", "barrier"),
    "no wait for the last tile's stores": ("if (thread == 0) wait_for_stores_to_read();  // the last", "", "race"),
    "no barrier before the boxes are filled": ("sync_warpgroup(group);  // so the boxes are free", "", "race"),
    "no proxy fence before the stores": ("fence_for_tma();  // so that it sees the sums", "", "race"),
    "no barrier before the stores": ("sync_warpgroup(group);  // so the boxes are full", "", "race"),
    "no commit of the stores": ("commit_stores();", "", "race"),
    "no wait before the end": ("if (thread == 0) wait_for_stores_to_read();  // before", "", "race"),
    # CUTLASS has only a barrier there.
    "no proxy fence after initializing": ("fence_for_tma();  // so that it sees them\n", "", None),
}


@pytest.fixture(scope="module")
def example():
    return load_example("hopper_gemm.py")


@pytest.fixture(scope="module")
def mutable(example):
    body = (EXAMPLES / "hopper_gemm.py").read_text().split('return r"""')[1].split('"""')[0]
    for old in dict.fromkeys(old for old, *_ in MUTANTS.values()):
        cases = [
            f"if (mutant == {k}) {{ {new} }} else " for k, (each, new, _) in enumerate(MUTANTS.values()) if each == old
        ]
        statement, slashes, comment = old.partition("//")
        assert body.count(old) == 1
        body = body.replace(old, f"{''.join(cases)}{{ {statement} }}{slashes}{comment}")
    parameters = {
        "a": Annotated[In[bf16, M, K], TensorMap((128, 64), 128)],
        "b": Annotated[In[bf16, N, K], TensorMap((256, 64), 128)],
        "c": Annotated[Out[bf16, M, N], TensorMap((64, 64), 128)],
        "mutant": int,
    }
    return Kernel("mutable", parameters, body, preamble=example.INSTRUCTIONS, shared=example.SHARED, grid=1, block=384)


def operands(m, n, k):
    """With rows that start on 16 bytes, whatever their length, and sums that bf16 holds exactly."""
    rng = np.random.default_rng(0)
    return [
        rng.integers(-1, 2, (rows, size + -size % 8)).astype(bf16)[:, :size] for rows, size in [(m, k), (n, k), (m, n)]
    ]


def check(a, b, c):
    np.testing.assert_array_equal(c.astype(f32), a.astype(f32) @ b.astype(f32).T)


@pytest.mark.parametrize("shape", [(1, 1, 1), (129, 259, 203), (17 * 128 + 1, 8 * 256 + 3, 9)])
def test_it_is_right_for_ragged_sizes(backend, run, example, shape):
    if backend.name != "cpu" and not backend.executes:
        example.gemm.compile("sm_90", *operands(*shape))
        return
    run(example.gemm, *(arrays := operands(*shape)))
    check(*arrays)


@pytest.mark.cpu
def test_its_script_finds_it_clean(example, capsys):
    example.main.__globals__["best_device"] = lambda dtype: SimpleNamespace(name="CPU", put=np.copy, get=np.asarray)
    example.main()
    assert "finds nothing" in capsys.readouterr().out


@pytest.mark.cpu
@pytest.mark.parametrize("name", [None, *MUTANTS])
def test_each_mutant_that_is_wrong_is_reported(mutable, name):
    arrays, number = operands(130, 8, 4 * 64), list(MUTANTS).index(name) if name else -1
    if not (kind := name and MUTANTS[name][2]):
        with sanitize():
            mutable(*arrays, number)
        check(*arrays)
        return
    with pytest.raises(SanitizerError) as caught, sanitize():
        mutable(*arrays, number)
    findings = [finding for finding in caught.value.findings if finding.kind == kind]
    assert findings and all("mutable" in place.file for finding in findings for place in finding.locations)


@pytest.mark.cpu
def test_a_plain_run_ends_a_wait_that_never_would_and_gives_the_counts(mutable):
    counts = "phase 0 of an mbarrier, which has 0 of its 1 arrivals pending, 49168 bytes expected and 49152 delivered"
    with pytest.raises(LaunchError, match=counts):
        mutable(*operands(130, 8, 256), list(MUTANTS).index("too many bytes"))


@pytest.mark.cpu
@pytest.mark.parametrize("name", ["no wait after the loop", "no wait for the last tile's stores", "too few bytes"])
def test_work_is_done_so_late_that_a_plain_run_goes_wrong_too(mutable, name):
    arrays = operands(130, 8, 64)
    mutable(*arrays, list(MUTANTS).index(name))
    with pytest.raises(AssertionError):
        check(*arrays)
