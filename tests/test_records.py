"""Arrays of structured dtypes."""

import pickle
import sys
from typing import Literal

import numpy as np
import pytest

from cubepack import (
    NEW,
    AddressType,
    In,
    InfoBuilder,
    InOut,
    Kernel,
    Out,
    Scalar,
    Vector,
    elementwise,
    f32,
    f64,
    i32,
    kernel,
    u8,
)
from cubepack.symbols import M, N, T

from .programs import run_python
from .views import random_shape, random_view

POINT = np.dtype([("x", f32), ("y", f32), ("z", f32)])
BODY = np.dtype(
    [("alive", "?"), ("mass", f64), ("at", POINT), ("trail", POINT, 2), ("grid", "i2", (2, 3)), ("größe", "f2")],
    align=True,
)
SPARSE = np.dtype(  # out of order, with gaps of all sorts, a macro's name and a type's
    {"names": ["NAN", "f32", "z"], "formats": [f32, u8, "c8"], "offsets": [20, 3, 32], "itemsize": 400}
)


@elementwise
def copy(x: In[T], out: Out[T] = NEW):
    return "out = x;"


@kernel(over="bodies")
def move(bodies: InOut[T, N], step: In[POINT, N]):
    return r"""
    T& body = bodies(i);
    body.trail[1] = body.trail[0];
    body.trail[0] = body.at;
    body.at = {body.at.x + step(i).x, step(i).y, step(i).z};
    body.grid[1][2] = body.mass + body.größe;
    body.alive = true;
    """


@kernel(over="N", checked=True)
def gather(x: In[T, M], where: In[i32, N], out: Out[T, N]):
    return "out(i) = x(where(i)); out(i).f32 += out(i).NAN + out(i).z.imag();"


def points(*shape):
    return np.arange(3 * np.prod(shape), dtype=f32).view(POINT).reshape(shape)


def test_nested_records_and_subarrays(backend):
    bodies = np.zeros(6, BODY)
    bodies["mass"], bodies["größe"], bodies["at"], bodies["trail"] = np.arange(6), 10, points(6), points(6, 2)
    expected = bodies.copy()
    moved, step = expected[::-2], points(3)
    moved["trail"] = np.stack([moved["at"], moved["trail"][:, 0]], 1)
    moved["at"]["x"] += step["x"]
    moved["at"][["y", "z"]], moved["grid"][:, 1, 2], moved["alive"] = step[["y", "z"]], moved["mass"] + 10, True
    backend.run(move, bodies[::-2], step)
    np.testing.assert_array_equal(bodies, expected)


def test_random_views_as_elements(backend):
    rng = np.random.default_rng(0)
    for _ in range(12):
        shape = random_shape(rng, 2)
        x, out = random_view(rng, shape, POINT), random_view(rng, shape, POINT, writable=True)
        backend.run(copy, x, out)
        np.testing.assert_array_equal(out, x)
    made = backend.run(copy, points(5))
    np.testing.assert_array_equal(made, points(5), strict=True)


def test_the_fields_that_a_view_leaves_out_are_not_written(backend):
    source, target = points(4), np.full(4, -1, POINT)
    backend.run(copy, source[["x", "z"]], target[["x", "z"]])
    assert target.tolist() == [(x, -1, z) for x, _, z in source.tolist()]


def test_offsets_of_its_own_in_checked_mode(backend):
    x, out = np.zeros(3, SPARSE), np.zeros(2, SPARSE)
    x["NAN"], x["f32"], x["z"] = [1, 2, 3], [10, 20, 30], 100j
    backend.run(gather, x, np.array([2, 0], i32), out)
    assert out.tolist() == [(3, 133, 100j), (1, 111, 100j)]
    with pytest.raises(IndexError, match=r"index \(3,\) is out of bounds for x"):
        backend.run(gather, x, np.array([3, 0], i32), out)


def test_records_in_shared_memory(backend):
    @kernel(grid=1, block=4, shared={"held": ("T", 4)})
    def reverse(x: InOut[T, Literal[4]]):
        return "held[UNIT_POS] = x(UNIT_POS); __syncthreads(); x(UNIT_POS) = held[3 - UNIT_POS];"

    x = points(4)
    backend.run(reverse, x)
    np.testing.assert_array_equal(x, points(4)[::-1])


def test_records_in_foreach_beside_numbers(backend):
    @elementwise
    def spread(a: In[f32], out: Out[POINT]):
        return "out.x = a; out.z = i;"

    outs = [points(n) for n in (2, 3)]
    backend.run(spread.foreach, [np.ones(2, f32), np.array(7, f32)], outs)
    assert [out.tolist() for out in outs] == [[(1, 0, 0), (1, 0, 1)], [(7, 0, 0), (7, 0, 1), (7, 0, 2)]]


@pytest.mark.cpu
def test_overlap_is_exact():
    x = points(8)
    copy(x[::2], x[1::2])
    copy(x, x)
    assert x["x"].tolist() == [0, 0, 6, 6, 12, 12, 18, 18]
    last_byte = x.view(f32)[11:23].view(POINT)  # it starts within the fourth
    for source, target in ((x[:4], last_byte), (x[3::-1], last_byte), (x[1:], x[:-1])):
        with pytest.raises(ValueError, match="out is an output, but overlaps x"):
            copy(source, target)


@pytest.mark.cpu
@pytest.mark.parametrize(
    ("fields", "error", "message"),
    [
        ([("a", u8), ("b", f32)], ValueError, "'b' is misaligned: its offset 1 is not a multiple of 4; make .* align"),
        ([("a", f32), ("b", u8)], ValueError, "'a' is misaligned: the record's size 5"),
        ([("in_", [("a", u8), ("b", "i2"), ("c", u8)])], ValueError, "'in_.b' is misaligned"),
        ([("a", "i2"), ("at", POINT), ("b", "i2")], ValueError, "'at' is misaligned"),
        ([("class", f32)], ValueError, r"'class' is a C\+\+ keyword"),
        ([("at", [("two words", f32)])], ValueError, "in 'at', the field 'two words' is not an identifier"),
        ([("name", "U4")], TypeError, "'name' has dtype <U4, which is not an element type"),
        ([("held", object)], TypeError, "'held' has dtype object"),
        ([("big", ">f4")], TypeError, "'big' has dtype >f4, which is byte-swapped"),
        ([("a", f32), ("none", f32, 0)], TypeError, r"'none' has shape \(0,\)"),
        ({"names": ["a", "b"], "formats": [f32, u8], "offsets": [0, 2]}, ValueError, "'b' overlaps 'a'"),
        ([], TypeError, "it has no fields"),
    ],
)
def test_a_field_that_cpp_cannot_have_is_named(fields, error, message):
    with pytest.raises(error, match=rf"^copy\(\): x has a record dtype that a kernel cannot take: .*{message}"):
        copy(np.zeros(2, np.dtype(fields)))


@pytest.mark.cpu
def test_other_refusals():
    with pytest.raises(ValueError, match=r"x has byte strides \(16,\), which are not multiples of 12"):
        copy(np.zeros(2, [("at", POINT), ("mass", f32)])["at"])
    with pytest.raises(ValueError, match=r"x is misaligned: its address .* not a multiple of 4"):
        copy(np.zeros(25, u8)[1:].view(POINT))
    with pytest.raises(TypeError, match=r"out has dtype record_x_z_\w+, but T is record_x_y_z_\w+ from x"):
        copy(points(2), points(2)[["x", "z"]])
    with pytest.raises(TypeError, match="x is a number, but its type is the record"):
        copy(1, points(2))
    with pytest.raises(TypeError, match="a is a number, but its type is the record"):
        Kernel("fill", {"a": Scalar[T], "out": Out[T]}, "", over="out")(1, points(2))
    with pytest.raises(ValueError, match="vectors of 2: it holds records"):
        Kernel("pairs", {"x": In[Vector[T, Literal[2]], N]}, "", over="x")(points(2))
    with pytest.raises(TypeError, match="is not an element type"):
        InfoBuilder(AddressType.U32).push_scalar(0, POINT)


@pytest.mark.cpu
def test_renaming_fields_in_place_misleads_no_later_call():
    made = copy(points(2))
    made.dtype.names = "z", "y", "x"
    assert copy(points(2)).dtype.names == ("x", "y", "z")
    assert copy.lower(made) != copy.lower(points(2))


@pytest.mark.cpu
def test_a_warm_call_runs_no_python_and_explain_names_the_struct():
    x, events = points(2).view(np.recarray), []
    plain = np.asarray(x)
    copy(x), copy(plain)
    sys.setprofile(lambda frame, event, arg: events.append(event))
    copy(plain)
    sys.setprofile(None)
    assert "call" not in events
    assert "T = record_x_y_z_" in copy.explain(x)


@pytest.mark.cpu
def test_a_kernel_that_names_a_record_opens_in_another_process():
    bodies, step = np.zeros(2, BODY), points(2)
    run_python(
        "-c",
        f"import pickle; move, bodies, step = pickle.loads({pickle.dumps((move, bodies, step))!r})\n"
        "move(bodies, step); assert bodies['at'].tolist() == step.tolist()",
    )


def test_any_byte_of_a_bool_field_but_zero_is_true(backend):
    flags = np.dtype([("b", "?"), ("inner", [("many", "?", 2)])])

    @kernel(over="x")
    def read(x: In[T, N], y: InOut[T, N], out: Out[i32, N, M]):
        return r"""
        const T r = x(i);
        const int seen[] = {r.b ? 1 : 0, !x(i).b, x.data()[i].inner.many[1] == true, y(i).b + 0, i < 0 ? false : r.b};
        for (int k = 0; k < 5; ++k) out(i, k) = seen[k];
        bool& own = y(i).b;
        y(i) = {!own, {{true, r.b}}};
        y(i).inner.many[0] &= r.b;
        """

    @elementwise
    def count(r: In[T], out: Out[f32] = NEW):
        return "out = min(r.b, 5) + r.inner.many[0];"

    x = np.repeat(np.array([0, 1, 2, 255], u8), 3).view(flags)
    backend.run(read, x, y := x.copy(), out := np.zeros((4, 5), i32))
    assert out.tolist() == [[0, 1, 0, 0, 0]] + [[1, 0, 1, 1, 1]] * 3
    assert (y.view(u8) != 0).tolist() == [1, 0, 0] + [0, 1, 1] * 3
    assert backend.run(count, x).tolist() == [0, 2, 2, 2]


def test_a_record_that_doubles_sixteen_deep(backend):
    dtype = np.dtype([("v", u8)])
    for _ in range(16):
        dtype = np.dtype([("a", dtype), ("b", dtype)])
    x, out = np.random.default_rng(0).integers(0, 255, 2**17, u8).view(dtype), np.zeros(2, u8)
    last = Kernel("last", {"x": In[T, N], "out": Out[u8, N]}, f"out(i) = x(i){'.b' * 16}.v;", over="x")
    backend.run(last, x, out)
    assert out.tolist() == x.view(u8)[2**16 - 1 :: 2**16].tolist()
    assert str(last.lower(x, out)).count("struct record_") == 17


def test_a_view_of_one_field_of_large_records(backend):
    source, target = np.ones((2, 3), [("before", u8, 50001), ("x", u8), ("after", u8, 50003)])
    source["x"], target["before"], target["after"] = [7, 8, 9], 2, 2
    increment = Kernel("increment", {"x": In[T, N], "out": Out[T, N]}, "out(i) = x(i); ++out(i).x;", over="x")
    backend.run(increment, source[["x"]], target[["x"]])
    assert (target["x"].tolist(), target["before"].min(), target["after"].min()) == ([8, 9, 10], 2, 2)
