"""`SM_COUNT`, `next_pow2`, `x.shape(d)` and `x.stride(d)`, before a launch and in its code."""

from typing import Literal

import numpy as np
import pytest

from cubepack import NEW, Const, In, InOut, Kernel, Out, Vector, elementwise, f32, i32, i64, kernel
from cubepack.symbols import K, Lead, M, N

MULTIPROCESSOR_COUNT = 16  # CUdevice_attribute


def evaluated(expression, annotation, x):
    """Natively, as a length, which cannot be negative."""

    @kernel(over="out", axes={"K": f"1000 + {expression}"})
    def figure(x: annotation, out: Out[i32, K] = NEW, like: In[i32] = np.zeros(1, i32)):  # noqa: B008
        return ""

    return int(figure.explain(x).split("out.shape ")[1].split("(")[1].split(",")[0]) - 1000


VIEW = np.zeros((4, 6, 16), f32)[::-1, ::2, :8]


@pytest.mark.parametrize(
    ("expression", "annotation", "x", "expected"),
    [
        ("x.shape(0) * 100 + x.shape(-2) * 10 + x.shape(2)", In[f32], VIEW, 438),
        ("x.stride(0)", In[f32], VIEW, -96),
        ("x.stride(-2)", In[f32, M, N, Literal[8]], VIEW, 32),
        ("x.shape(-1)", In[Vector[f32, Literal[4]], M, N], np.zeros((2, 64), f32)[:, :8], 8),
        ("x.shape(0) * 10 + x.shape(1)", In[f32, *Lead, N], VIEW, 128),
        ("x.stride(-2)", In[f32, *Lead, N], VIEW[::-1], 32),
        ("x.shape(0) + x.stride(0)", In[f32, *Lead, N], VIEW[0, 0], 1),
        ("x.shape(3) + x.stride(0)", In[f32] | None, None, 0),
        ("SM_COUNT", In[f32], VIEW, 132),
        *((f"next_pow2(x.size + {n})", In[f32], VIEW[:0], p) for n, p in [(-3, 1), (0, 1), (1, 1), (3, 4), (64, 64)]),
    ],
)
def test_a_name_has_its_value(expression, annotation, x, expected):
    assert evaluated(expression, annotation, x) == expected


def test_the_code_of_over_has_the_same_values(backend):
    over = ("x.shape(0)", "-x.stride(-2)", "next_pow2(y.shape(-1)) + z.stride(1)", "y.stride(0) + cdiv(SM_COUNT, 1000)")
    params = {"x": In[f32, *Lead, N], "y": In[f32], "z": In[f32] | None, "ends": InOut[i32, Literal[4]]}
    body = "for (int d = 0; d < 4; ++d) atomicMax(&ends(d), int(pos[d]) + 1);"
    ends, x = np.zeros(4, i32), np.zeros((2, 3, 5), f32)[::-1, ::-1]
    backend.run(Kernel("corner", params, body, over=over), x, np.zeros((2, 7), f32)[:, :3], None, ends)
    assert ends.tolist() == [6, 5, 4, 8]


@kernel(grid="min(N, SM_COUNT)", block=1, shared={"first": (i64, "SM_COUNT"), "second": (i64, 1)})
def room(out: Out[i64, N], scale: int):
    return "out(CUBE_POS) = scale * (second - first);"


def test_shared_memory_may_be_sized_by_the_multiprocessors():
    room(out := np.zeros(200, i64), 2)
    assert out.tolist() == [264] * 132 + [0] * 68


def test_sm_count_is_the_devices_and_not_in_the_code(recorder):
    cupy = pytest.importorskip("cupy")
    former = recorder.set_attribute(MULTIPROCESSOR_COUNT, 78)
    try:
        room(out := cupy.empty(200, i64), 2)
    finally:
        recorder.set_attribute(MULTIPROCESSOR_COUNT, former)
    launch = recorder.last_launch()
    assert (launch.grid, launch.shared_bytes) == ((78, 1, 1), 79 * 8)
    assert "SM_COUNT 78" in " ".join(room.explain(out, 2).split())
    assert room.compile(None, out, 2).binary == room.compile("sm_90", np.zeros(200, i64), 2).binary


def test_a_parameter_may_still_be_called_sm_count():
    own = Kernel("own", {"out": Out[i32], "SM_COUNT": Const[int]}, "out[i] = SM_COUNT;", over="SM_COUNT")
    own(out := np.zeros(4, i32), 3)
    assert out.tolist() == [3, 3, 3, 0]


def test_next_pow2_of_constants_is_a_constant():
    params = {"out": Out[i32], "W": Const[int]}
    padded = Kernel("padded", params, "out[0] = sizeof(tile[0]);", grid=1, shared={"tile": (i32, 2, "next_pow2(W)")})
    assert "[2][8]" in str(padded.lower(np.zeros(1, i32), 5))


def test_an_elementwise_kernel_may_require_a_stride():
    @elementwise(require="x.stride(-1) == 1")
    def dense(x: In[f32], out: Out[f32] = NEW):
        return "out = x;"

    dense.pack(VIEW)
    with pytest.raises(ValueError, match=r"does not hold, with x.stride\(-1\) = -96"):
        dense.pack(VIEW.T)


@pytest.mark.parametrize(
    ("expression", "annotation", "error", "message"),
    [
        ("x.shape(3)", In[f32], ValueError, "uses axis 3 of x, which has rank 3"),
        ("x.stride(-4)", In[f32], ValueError, "uses axis -4 of x, which has rank 3"),
        ("x.stride(2)", In[f32, *Lead, N], ValueError, "uses axis 2 of x, which has rank 2"),
        ("x.stride(0)", In[f32, *Lead, N], ValueError, r"no single one: their shape is \(4, 3\) and their strides are"),
        ("x.shape(x.size)", In[f32], ValueError, "the axis must be a number"),
        ("y.shape(0)", In[f32], ValueError, r"uses y.shape\(0\), which is not"),
        ("out.stride(0)", In[f32], ValueError, "may not have been allocated yet"),
        (f"next_pow2({2**62 + 1})", In[f32], OverflowError, "does not fit 64 bits"),
    ],
)
def test_what_has_no_value_is_refused(expression, annotation, error, message):
    with pytest.raises(error, match=message):
        evaluated(expression, annotation, VIEW)
