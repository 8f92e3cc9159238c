"""The examples and the convolution run clean, and stop doing so when a barrier goes or an index moves by one.

All the mutants of a kernel are compiled as one, and an environment variable picks among them.
"""

import functools
import importlib
import itertools
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import cubepack
from cubepack import Kernel, SanitizerError, conv, f16, f32, i32, u8, u64
from cubepack.conv import kernels as conv_kernels

pytestmark = [pytest.mark.slow, pytest.mark.cpu]

SELECTOR = """
extern "C" char* getenv(const char*) noexcept;
extern "C" int atoi(const char*) noexcept;
[[gnu::const, gnu::noinline]] static int chosen() { return atoi(getenv("CUBEPACK_TEST_MUTANT")); }
#define is_mutant(number) (number == chosen())
"""
EXAMPLES = Path(__file__).parents[2] / "examples"


class Mutator:
    """Finds barriers, subscripts, and the indices of `tensors`."""

    def __init__(self, *tensors):
        self.names = []
        calls = "|".join(map(re.escape, tensors))
        self._start = re.compile(rf"__syncthreads\(\);|(?<![\w.])(?:{calls})\(|(?<=[\w\]])\[")

    def mutated(self, code):
        return "\n".join(line if self._is_declaration(line) else self._within(line) for line in code.split("\n"))

    @staticmethod
    def _is_declaration(line):
        return re.search(r"^\s*(//|#)|__shared__|__device__|(Acc<T>|>) sums\[", line)

    def _guard(self, name):
        self.names.append(name + " again" * sum(each.removesuffix(" again") == name for each in self.names))
        return f"is_mutant({len(self.names)})"

    def _within(self, text):
        found = self._start.search(text)
        if not found:
            return text
        before, rest = text[: found.start()], text[found.end() :]
        if found[0].endswith(";"):
            return f"{before}if (!{self._guard('barrier')}) {found[0]}{self._within(rest)}"
        depth, cuts = 0, [-1]
        for at, letter in enumerate(rest):
            depth += (letter in "([") - (letter in ")]")
            if depth < 0 or (depth == 0 and letter == ","):
                cuts.append(at)
            if depth < 0:
                break
        indices = [rest[start + 1 : stop].strip() for start, stop in itertools.pairwise(cuts)]
        array = re.search(r"[\w.]*(\[[^\]]*\])*$", before)[0] if found[0] == "[" else found[0][:-1]
        shifted = [f"({self._within(index)}) + {self._guard(f'{array}: {index}')}" for index in indices]
        return f"{before}{found[0]}{', '.join(shifted)}{self._within(rest[cuts[-1] :])}"


def survivors(mutator, call, monkeypatch):
    """Also checks that the unchanged kernel is clean."""
    unseen = set()
    for number, name in enumerate(["unchanged", *mutator.names]):
        monkeypatch.setenv("CUBEPACK_TEST_MUTANT", str(number))
        try:
            with cubepack.sanitize():
                call()
        except SanitizerError:
            assert number, "a false alarm"
        else:
            unseen.add(name)
    return unseen - {"unchanged"}


def ones(*shape, dtype=f32):
    return np.ones(shape, dtype)


def csr_arguments(module):
    return module.Csr(np.array([0, 1, 3], i32), np.array([0, 1, 2], i32), ones(3)), ones(3), ones(2)


# module: (kernel, its tensors, its arguments, its mutants, those that stay inside their arrays and race with nothing)
EXAMPLE_CASES = {
    "matmul": ("matmul", "a b c", lambda _: (ones(20, 40), ones(40, 20)), 16, set()),
    "softmax": ("cross_entropy", "logits labels loss", lambda _: (ones(5, 40), np.full(5, 39, i32)), 4, set()),
    "histogram": ("histogram", "counts", lambda _: (np.arange(512)[::-1].astype(u8), np.zeros(256, u64)), 7, set()),
    # It only starts each row later.
    "csr_matvec": ("csr_matvec", "a.starts a.values a.columns x y", csr_arguments, 6, {"a.starts: i"}),
    # The plate has a border, so only an index that is already 2 on can leave it.
    "heat": (
        "jacobi", "plate interior", lambda _: (ones(6, 6), ones(4, 4)), 10,
        {f"plate: {index}" for index in ("r", "c", "r + 1", "c + 1", "r + 1 again", "c + 1 again")},
    ),
}  # fmt: skip


@pytest.mark.parametrize("example", EXAMPLE_CASES)
def test_an_examples_mutants(example, monkeypatch):
    name, tensors, arguments, count, harmless = EXAMPLE_CASES[example]
    monkeypatch.syspath_prepend(EXAMPLES)
    module = importlib.import_module(example)
    original, mutator = getattr(module, name), Mutator(*tensors.split())
    source = original._signature.definition.source

    def body(*_, **__):
        return mutator.mutated(source.body)

    body.__signature__ = original.__signature__
    body.__annotations__ = {each.name: each.annotation for each in source.parameters}
    settings = {"over": source.over, "require": source.require, **original._settings}
    mutants = cubepack.kernel(preamble=SELECTOR + source.preamble, **settings)(body)
    assert survivors(mutator, lambda: mutants(*arguments(module)), monkeypatch) == harmless
    assert len(mutator.names) == count


@pytest.mark.parametrize("dtype", [f32, f16])
def test_the_convolutions_mutants(dtype, monkeypatch, tmp_path):
    product = "plain_product.cuh" if dtype is f32 else "wmma_product.cuh"
    mutator = Mutator("image", "other", "out", "bias")
    for header in Path(conv_kernels.__file__).parent.glob("*.cuh"):
        shutil.copy(header, tmp_path)
    for name in (product, "implicit_gemm.cuh") if dtype is f32 else (product,):
        (tmp_path / name).write_text(mutator.mutated((tmp_path / name).read_text()))

    def mutant_kernel(name, params, body, preamble, **options):
        (tmp_path / "mutants.cuh").write_text(SELECTOR + (tmp_path / preamble).read_text())
        return Kernel(name, params, body, preamble=tmp_path / "mutants.cuh", **options)

    monkeypatch.setattr(conv_kernels, "Kernel", mutant_kernel)
    monkeypatch.setattr(conv_kernels, "_kernel", functools.cache(conv_kernels._kernel.__wrapped__))
    monkeypatch.setattr("cubepack.conv.operations.plan_for", conv_kernels.plan_for.__wrapped__)
    x, weight, bias = ones(1, 5, 3, dtype=dtype), ones(2, 2, 3, dtype=dtype), ones(2, dtype=dtype)

    def operations():
        out = conv.forward(x, weight, bias)
        assert (out == 7).all() or os.environ["CUBEPACK_TEST_MUTANT"] != "0"
        if dtype is f32:
            conv.backward_data(out, weight, x.shape)
            conv.backward_weight(out, x, weight.shape)

    assert survivors(mutator, operations, monkeypatch) == set()
    assert len(mutator.names) == {f32: 27, f16: 11}[dtype]
