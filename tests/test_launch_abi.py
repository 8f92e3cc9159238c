"""What bundled machine code expects of the host. If this fails, undo the change, or else raise LAUNCH_ABI.

A record is never edited, except to add to it. The stored bundles, which test_bundles.py runs, cover the rest.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import cubepack
from cubepack import NEW, AddressType, FastDivmod, In, Out, Scalar, f16, f32, f64, i8, u32
from cubepack.backends.cpu.compiler import compile_library
from cubepack.backends.revisions import LAUNCH_ABI
from cubepack.kernels.interface import Handle
from cubepack.symbols import M, N, T

pytestmark = pytest.mark.cpu


@cubepack.elementwise
def plain(a: Scalar[f64], x: In[T], y: In[T], out: Out[T] = NEW) -> str:
    return "out = a * x + y;"


@cubepack.elementwise
def indexed(x: In[T], out: Out[T] = NEW) -> str:
    return "out = x + i;"


@cubepack.reduction(combine="a + b", identity="0")
def total(x: In[T], out: Out[T] = NEW) -> str:
    return "x"


@cubepack.kernel(over="out")
def over(x: In[T, M, N], period: FastDivmod[u32], small: Scalar[i8], out: Out[T, M, N] = NEW) -> str:
    return "out(pos) = x(pos);"


@cubepack.kernel(grid=("M", 2), block=(32, 9), shared={"a": ("T", "N"), "b": ("f64", 2, 3)})
def blocks(x: In[T, M, N], absent: In[T] | None = None) -> str:
    return ""


X, CUBE, LARGE = np.zeros((24, 40), f32), np.zeros((9, 10, 16), f16), np.zeros((1 << 14, 64), f32)
CALLS = {
    "dense": (plain, (2, X, X), {}),
    "a number": (plain, (2, X, 3), {}),
    "rows": (plain, (2, X[:, :36], X[:, 4:]), {}),
    "repeating": (plain, (2, X, X[:, :1]), {}),
    "strided": (plain, (2, X[::-1, ::2], X[:, 1::2]), {}),
    "tiled": (plain, (2, X.T, X.T.copy()), {}),
    "wide": (plain.using(address_type=AddressType.U64, block=512), (2, CUBE[:, 1:], CUBE[:, :-1]), {}),
    "reordered": (indexed, (CUBE.transpose(2, 0, 1), CUBE.copy().transpose(2, 0, 1)), {}),
    "all axes": (total, (LARGE,), {}),
    "columns": (total, (LARGE,), {"axis": 0}),
    "two axes": (total, (CUBE[:, ::2],), {"axis": (0, 2)}),
    "over": (over, (X.T, 7, -3), {}),
    "blocks": (blocks.using(checked=True), (X[:, :37],), {}),
}


def launch_of(name, on_gpu):
    kernel, args, kwargs = CALLS[name]
    variant, grid, block, _, info = Handle(kernel).prepare(args, kwargs, ahead=on_gpu).snapshot()
    return {"part": list(variant.part.part[1:]), "grid": list(grid), "block": list(block), "info": info.hex()}


@pytest.fixture(scope="module")
def recorded():
    return json.loads((Path(__file__).parent / "fixtures" / f"launch_abi_{LAUNCH_ABI}.json").read_text())


def test_forms_geometry_and_parameter_bytes_are_as_recorded(recorded):
    launches = {
        f"{name} on {where}": launch_of(name, where == "a GPU") for name in CALLS for where in ("the CPU", "a GPU")
    }
    assert launches == recorded["launches"]
    assert blocks.lower(X[:, :37]).shared_memory_size() >= recorded["least shared bytes"]


def test_the_cpu_runtimes_tables_only_grow_at_the_end(recorded):
    lines = ['#include "cubepack/cpu/abi.h"', "using namespace cubepack::cpu;", *recorded["declarations"]]
    for member, (offset, declared) in recorded["members"].items():
        table, name = member.split("::")
        lines.append(f"static_assert(__builtin_offsetof({table}, {name}) == {offset});")
        lines.append(f"static_assert(__is_same(decltype({member}), {declared}));")
    assert not compile_library("\n".join(lines), (), ()).log
