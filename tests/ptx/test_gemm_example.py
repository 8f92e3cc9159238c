"""The pipelined GEMM is right and clean, and is reported when any of its waits or barriers goes."""

from types import SimpleNamespace

import numpy as np
import pytest

from cubepack import In, Kernel, Out, SanitizerError, bf16, f32, sanitize
from cubepack.symbols import K, M, N

from .examples import EXAMPLES, load_example

# What is changed, and to what. All are compiled as one kernel, and an argument picks among them.
MUTANTS = {
    "no wait": ("wait_until_left<STAGES - 2>();", ""),
    "a loose wait": ("wait_until_left<STAGES - 2>();", "wait_until_left<STAGES - 1>();"),
    "no commit": ("commit();", ""),
    "no commit of an empty group": ("commit();", "if (step < steps) commit();"),
    "no barrier in the loop": ("__syncthreads();  ", ""),
    "no barrier before the tiles are reused": ("__syncthreads();\n", ""),
    "no barrier for the warp": ("__syncwarp();", ""),
}


@pytest.fixture(scope="module")
def example():
    return load_example("mma_gemm.py")


@pytest.fixture(scope="module")
def mutable(example):
    body = (EXAMPLES / "mma_gemm.py").read_text().split('return r"""')[1].split('"""')[0]
    assert body.count("__sync") + body.count("wait_until_left") + body.count("commit") == 5
    for old in dict.fromkeys(old for old, _ in MUTANTS.values()):
        cases = (
            f"if (mutant == {k}) {{ {new} }} else " for k, (each, new) in enumerate(MUTANTS.values()) if each == old
        )
        assert body.count(old) == 1
        body = body.replace(old, f"{''.join(cases)}{{ {old.strip()} }}" + "\n" * old.endswith("\n"))
    parameters = {"a": In[bf16, M, K], "b": In[bf16, N, K], "c": Out[f32, M, N], "mutant": int}
    return Kernel("mutable", parameters, body, preamble=example.INSTRUCTIONS, grid=1, block=128)


def operands(m, n, k):
    """With rows that start on 16 bytes, whatever their length."""
    rng = np.random.default_rng(0)
    return [rng.integers(-4, 5, (rows, k + -k % 8)).astype(bf16)[:, :k] for rows in (m, n)]


@pytest.mark.parametrize("shape", [(1, 1, 1), (65, 130, 203)])
def test_it_is_right_for_ragged_sizes(run, example, shape):
    a, b = operands(*shape)
    c = np.full(shape[:2], np.nan, f32)  # CuPy 13 has no bf16, and its stand-in cannot allocate
    run(example.gemm, a, b, c)
    np.testing.assert_array_equal(c, a.astype(f32) @ b.astype(f32).T)


@pytest.mark.cpu
def test_its_script_finds_it_clean_and_free_of_bank_conflicts(example, capsys):
    example.main.__globals__["best_device"] = lambda dtype: SimpleNamespace(name="CPU", put=np.copy, get=np.asarray)
    example.main()
    assert "more than 1 time" in capsys.readouterr().out


@pytest.mark.cpu
@pytest.mark.parametrize("name", [None, *MUTANTS])
def test_each_mutant_is_a_race(mutable, name):
    (a, b), c = operands(64, 64, 4 * 64), np.zeros((64, 64), f32)
    if name is None:
        with sanitize():
            mutable(a, b, c, -1)
        np.testing.assert_array_equal(c, a.astype(f32) @ b.astype(f32).T)
        return
    with pytest.raises(SanitizerError) as caught, sanitize():
        mutable(a, b, c, list(MUTANTS).index(name))
    races = [finding for finding in caught.value.findings if finding.kind == "race"]
    assert races and all("mutable" in place.file for finding in races for place in finding.locations)
    assert any("wait" in finding.message for finding in races) or "barrier" in name
