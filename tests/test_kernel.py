import inspect
import re
import struct
from enum import Enum
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import numpy as np
import pytest

from cubepack import (
    NEW,
    AddressType,
    CompileError,
    Const,
    Dialect,
    FastDivmod,
    In,
    InOut,
    Item,
    Kernel,
    Out,
    Scalar,
    Vector,
    bf16,
    bool_,
    c64,
    c128,
    e4m3,
    e5m2,
    f16,
    f32,
    f64,
    i8,
    i32,
    i64,
    kernel,
    u8,
    u16,
    u32,
    u64,
)
from cubepack.symbols import H, K, Lead, M, N, T

from .views import base_after_writing, random_shape, random_view


@kernel(over="out")
def axpy(a: Scalar[T], x: In[T, M, N], y: In[T, M, N], out: Out[T, M, N] = NEW):
    """Scales and adds."""
    return "auto [r, c] = pos; out(r, c) = a * x(r, c) + y(r, c);"


@kernel(over="out")
def both_ways(x: In[T], out: Out[T]):
    return "out(pos) = x[i] + x(pos);"


def grid(*shape, dtype=f32):
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


@pytest.mark.parametrize("address_type", AddressType)
@pytest.mark.parametrize("rank", [0, 1, 2, 4])
def test_random_views_match_numpy(backend, rank, address_type):
    rng = np.random.default_rng(rank)
    for _ in range(25):
        shape = random_shape(rng, rank)
        x, out = random_view(rng, shape, i32), random_view(rng, shape, i32, writable=True)
        expected = base_after_writing(out, 2 * x)
        backend.run(both_ways.using(address_type=address_type), x, out)
        np.testing.assert_array_equal(out.base, expected)


@pytest.mark.parametrize("ty", [f16, bf16, e4m3, f64, c64, u8])
def test_one_body_serves_every_kind_of_type(backend, ty):
    x, y, out = grid(2, 2, dtype=ty), grid(2, 2, dtype=ty).T, np.zeros((2, 2), ty)
    backend.run(axpy, 2, x, y, out)
    assert out.astype(c128).tolist() == [[0, 4], [5, 9]]


def test_narrow_floats_mix_with_other_types(backend):
    @kernel(over="out")
    def mixed(x: In[f16, N], y: In[bf16, N], z: In[e5m2, N], out: Out[f32, N]):
        return """
        float sum = x(i) / 4 + 2.0f * y(i) + (x(i) > 0) + x(i) * y(i) + z(i) * z(i);
        sum += y(i);
        f16 h = x(i);
        h *= 2;
        out(i) = sum + h + sqrt(x(i)) + max(y(i), 0) + (NAN != NAN) + int(M_PI);
        """

    out = np.zeros(1, f32)
    backend.run(mixed, np.array([4], f16), np.array([3], bf16), np.array([2], e5m2), out)
    assert out[0] == 1 + 6 + 1 + 12 + 4 + 3 + 8 + 2 + 3 + 1 + 3


def test_scalars_of_every_type_arrive(backend):
    values = {e4m3: 1.5, e5m2: -3.0, f16: 42.0, bf16: 0.5, f32: 2.0, f64: 0.1, i8: -128, i64: -(2**53), u16: 65535}
    values |= {u64: 2**63, bool_: True}
    params = {f"s{k}": Scalar[ty] for k, ty in enumerate(values)}
    body = "".join(f"out({k}) = f64(Acc<decltype({name})>({name}));" for k, name in enumerate(params))
    params |= {"z": Scalar[c64], "w": Scalar[c128], "n": int, "flag": bool, "out": Out[f64, N]}
    body += "out(11) = z.imag(); out(12) = (z * w).real(); out(13) = n; out(14) = flag;"
    out = np.zeros(15)
    backend.run(Kernel("scalars", params, body, grid=1, block=1), *values.values(), 1 + 2j, 3j, -7, False, out)
    assert out.tolist() == [*values.values(), 2, -6, -7, 0]


def test_a_variable_that_no_array_binds_takes_its_numbers_type():
    unbound = Kernel("unbound", {"a": Scalar[T], "b": Scalar[T]}, "", grid=1)
    assert unbound.pack(1, 2) == struct.pack("2q", 1, 2)
    assert unbound.pack(1, 2.5) == struct.pack("2d", 1, 2.5)
    assert unbound.pack(1.5, f16(2)) == struct.pack("2f", 1.5, 2)


def test_pack_gives_the_documented_bytes():
    example = Kernel("example", {"a": Scalar[f32], "x": In[f32], "n": Scalar[u32], "y": In[f32]}, "", grid=1)
    words = (6, 6, 6, 6, 2, 2, 0, 2, 4, 6, 2, 3, 2, 3, 3, 1, 1, 2)
    assert example.pack(2.0, grid(2, 3), 7, grid(3, 2).T) == struct.pack("<f4xI4x18I", 2.0, 7, *words)


def test_a_kernel_with_no_grid_can_be_inspected_but_not_launched():
    later = Kernel("later", {"n": int}, "")
    assert later.pack(3) == struct.pack("q", 3)
    assert later.lower(3).cube_dim.x == 256
    with pytest.raises(TypeError, match="no geometry"):
        later(3)


def test_calls_bind_as_python_does(backend):
    @kernel(over="out")
    def fill(out: Out[i64, N], /, start: int = 5, *, step: int = 2):
        return "out(i) = start + step * i;"

    out = np.zeros(3, i64)
    for args, kwargs, expected in [
        ((), {}, [5, 7, 9]),
        ((1,), {"step": -1}, [1, 0, -1]),
        ((), {"start": 0}, [0, 2, 4]),
    ]:
        assert backend.run(fill, out, *args, **kwargs) is None
        assert out.tolist() == expected
    for args, kwargs, message in [
        ((), {}, "missing required argument 'out'"),
        ((out, 1, 2), {}, "takes 2 positional arguments but 3"),
        ((out, 1), {"start": 1}, "multiple values for argument 'start'"),
        ((), {"out": out}, "unexpected keyword argument 'out'"),
    ]:
        with pytest.raises(TypeError, match=message):
            fill(*args, **kwargs)


def test_a_kernel_looks_like_its_function():
    assert (axpy.__name__, axpy.__doc__) == ("axpy", "Scales and adds.")
    assert list(inspect.signature(axpy[1, 1]).parameters) == ["a", "x", "y", "out"]


def test_new_outputs_are_allocated_and_returned(backend):
    @kernel(over="total")
    def sums(x: In[T, M, N], total: Out[T, M] = NEW, ends: Annotated[Out[i32, M, Literal[2]], "F"] = NEW):
        return "total(i) = x(i, 0) + x(i, 1); ends(i, 0) = 0; ends(i, 1) = N;"

    total, ends = backend.run(sums, grid(3, 2))
    assert (total.tolist(), total.dtype) == ([1, 5, 9], f32)
    assert (ends.tolist(), ends.strides) == ([[0, 2]] * 3, (4, 12))
    x = backend.array(grid(2, 2))
    out = axpy(1, x, x)
    assert type(out) is type(x)
    assert axpy(1, x, x, out) is out


def test_leading_axes_are_one_axis(backend):
    @kernel(over="out")
    def scale(x: In[T, *Lead, H], w: In[T, H], out: Out[T, *Lead, H] = NEW):
        return "auto [row, c] = pos; out(row, c) = x(row, c) * w(c) + Lead + x.rank + x.shape(0);"

    w = grid(4)
    for x in (grid(4), grid(3, 2, 4).transpose(1, 0, 2), grid(2, 3, 4)):
        np.testing.assert_array_equal(backend.run(scale, x, w), x * w + x.size // 2 + 2)
    with pytest.raises(ValueError, match=r"out.shape\[0\] is 3, but Lead has 2 there"):
        scale(grid(2, 3, 4), w, grid(3, 2, 4))
    with pytest.raises(ValueError, match="1 leading axes, but Lead has 2"):
        scale(grid(2, 3, 4), w, grid(6, 4))


def test_optional_tensors(backend):
    @kernel(over="out")
    def biased(out: Out[T, N], bias: In[T, N] | None = None):
        return "if constexpr (bool(bias)) out(i) = bias(i); else out(i) = bias(i) + bias[i] - 1;"

    out = np.zeros(2, f32)
    backend.run(biased, out)
    assert out.tolist() == [-1, -1]
    backend.run(biased, out, grid(2))
    assert out.tolist() == [0, 1]


class Mode(Enum):
    Add = "add"
    Subtract = "subtract"


def test_constants_are_constexpr(backend):
    @kernel(over="out")
    def constants(out: Out[f64, N], n: Const[int], on: Const[bool], x: Const[float], mode: Const[Mode]):
        return "char sized[n]; static_assert(on); out(i) = mode == Mode::Add ? sizeof sized + x : sizeof sized - x;"

    out = np.zeros(1)
    backend.run(constants, out, 3, True, 0.1, Mode.Add)
    assert out[0] == 3.1
    backend.run(constants, out, 3, True, float("inf"), Mode.Subtract)
    assert out[0] == -np.inf
    for bad in [(3.0, True, 0.1, Mode.Add), (3, 1, 0.1, Mode.Add), (3, True, 0.1, "add")]:
        with pytest.raises(TypeError):
            constants(out, *bad)


@pytest.mark.parametrize("ty", [u32, u64])
def test_fast_divmod_is_exact(backend, ty):
    @kernel(over="n")
    def divide(d: FastDivmod[ty], n: In[ty, N], out: Out[ty, N, Literal[4]]):
        return """
        auto [q, r] = d.divmod(n(i));
        out(i, 0) = q, out(i, 1) = r, out(i, 2) = d.div(n(i)), out(i, 3) = d.mod(n(i));
        """

    top, rng = int(np.iinfo(ty).max), np.random.default_rng(0)
    random = [int(rng.integers(1, top, dtype=ty)) >> shift or 1 for shift in range(0, top.bit_length(), 3)]
    for d in [1, 2, 3, 7, top // 2, top // 2 + 1, top // 2 + 2, top - 1, top, *random]:
        dividends = [0, 1, 5, d - 1, d, top - top % d, top - top % d - 1, top - 1, top, *random]
        out = np.zeros((len(dividends), 4), ty)
        backend.run(divide, d, np.array(dividends, ty), out)
        assert out.tolist() == [[*divmod(n, d)] * 2 for n in dividends]
    for d, error in [(0, ValueError), (top + 1, OverflowError), (-1, OverflowError), (2.0, TypeError)]:
        with pytest.raises(error, match=r"divide\(\): d is"):
            divide(d, np.zeros(1, ty), np.zeros((1, 4), ty))


@kernel(over="out")
def doubled(x: In[Vector[T, Literal[4]], M, N], out: Out[Vector[T, Literal[4]], M, N]):
    return "out[i] = x[i] * 2 + T(x.len() + x.shape(1));"


def test_vectors_are_counted_by_len_and_elements_by_shape(backend):
    x, out = grid(3, 12)[:, 4:], np.zeros((3, 8), f32)
    backend.run(doubled, x, out)
    np.testing.assert_array_equal(out, 2 * x + 6 + 8)
    assert Item(f32, 4) in doubled.lower(x, out).items


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (grid(2, 6), "not divisible"),
        (grid(2, 8)[:, ::2], "not contiguous"),
        (grid(2, 8)[:, 1:5], "address is not aligned"),
        (grid(2, 6)[:, :4], "rows not aligned"),
    ],
)
def test_a_view_that_vectors_cannot_read_says_why(backend, x, cause):
    with pytest.raises(ValueError, match=cause):
        backend.run(doubled, x, np.zeros(x.shape, f32))


def test_geometry_and_cubecl_positions(backend):
    @kernel(grid=("cdiv(N, 4)", "M // rows"), block=(4, "rows"))
    def where(out: Out[i32, M, N, Literal[3]], rows: int):
        return """
        Index r = ABSOLUTE_POS_Y, c = ABSOLUTE_POS_X;
        out(r, c, 0) = ABSOLUTE_POS, out(r, c, 1) = CUBE_POS, out(r, c, 2) = UNIT_POS + min(UNIT_POS_Z, 1LL);
        """

    out = np.zeros((4, 8, 3), i32)
    backend.run(where, out, 2)
    r, c = np.indices((4, 8))
    np.testing.assert_array_equal(out, np.stack([r * 8 + c, r // 2 * 2 + c // 4, r % 2 * 4 + c % 4], -1))


def test_over_expressions_and_any_geometry_cover_each_element_once(backend):
    @kernel(over=("M - 2", "cdiv(N, step)"))
    def count(seen: InOut[i64, M, N], step: int):
        return "auto [r, c] = pos; if (r == 3) return; atomicAdd(&seen(r + 1, c * step), 1);"

    expected = np.zeros((40, 33), i64)
    expected[1:-1, ::2], expected[4] = 1, 0
    for launch in (count, count[1, 7], count[(2, 3), (4, 2)], count["M", 32], count.using(block=1)):
        seen = np.zeros_like(expected)
        backend.run(launch, seen, 2)
        np.testing.assert_array_equal(seen, expected)


def test_each_indexing_keeps_its_own_geometry(backend):
    @kernel
    def sizes(out: Out[i32, Literal[4]]):
        return "if (!ABSOLUTE_POS) out(0) = gridDim.x, out(1) = gridDim.y, out(2) = blockDim.x, out(3) = blockDim.y;"

    def seen(launch):
        backend.run(launch, out := np.zeros(4, i32))
        return out.tolist()

    held = sizes[2, 3]
    assert seen(sizes[2, 3]) == [2, 1, 3, 1]
    assert seen(sizes[2, (4, 5)]) == [2, 1, 4, 5]
    assert seen(sizes[(6, 7), 3]) == seen(sizes[(6, 7), 3]) == [6, 7, 3, 1]
    with pytest.raises(ValueError, match="block has 4 axes"):
        sizes[9, (1, 1, 1, 1)]
    assert seen(sizes[(6, 7), 3]) == [6, 7, 3, 1]
    assert seen(sizes[np.int8(8), [1, 2]]) == [8, 1, 1, 2]
    assert seen(sizes[3, 3]) == [3, 1, 3, 1]
    assert seen(held) == [2, 1, 3, 1]


def test_preamble_options_include_dirs_and_path_bodies(backend, tmp_path):
    (tmp_path / "offset.h").write_text("#define OFFSET 100\n")
    (tmp_path / "body.cu").write_bytes(b"\xef\xbb\xbf// caf\xe9\r\nout(i) = twice(T(i)) + OFFSET + U(A);\r\n")
    preamble = '#include "offset.h"\n__device__ T twice(T x) { return 2 * x; }'
    options = {"preamble": preamble, "include_dirs": [tmp_path], "options": ["-DA=10", "-DU=int", "-diag-suppress=177"]}
    out = np.zeros(2, f32)
    backend.run(Kernel("twice", {"out": Out[T, N]}, tmp_path / "body.cu", over="out", **options), out)
    assert out.tolist() == [110, 112]


def test_a_path_body_is_relative_to_its_file():
    @kernel(grid=1)
    def own_source():
        return Path(Path(__file__).name)

    assert "def own_source" in own_source.lower().body.code


@pytest.mark.parametrize("name", ["exp", "norm", "größe", "int"])
def test_a_kernel_may_have_any_name(backend, name):
    out = np.zeros(1, f32)
    backend.run(Kernel(name, {"out": Out[f32, N]}, "out(i) = exp(0.0f);", over="out"), out)
    assert out[0] == 1


def test_parameters_shadow_builtins_and_the_body_shadows_both(backend):
    @kernel(over="out")
    def shadows(out: Out[i64, N], i: int, min: int, pos: int):
        return "i64 sum = i + min; int pos = 1, N = 2; out(ABSOLUTE_POS) = sum + pos + N;"

    out = np.zeros(2, i64)
    backend.run(shadows, out, 10, 20, 500)
    assert out.tolist() == [33, 33]


def test_a_compile_error_points_at_the_python_line(backend):
    @kernel(over="out")
    def broken(out: Out[f32, N]):
        return r"""
        out(i) = 1;
        out(i) = undeclared;
        """

    line = inspect.currentframe().f_lineno - 3
    with pytest.raises(CompileError, match=rf"(?s)broken\(\).*test_kernel.py[:(]{line}\b.*undeclared"):
        backend.run(broken, np.zeros(1, f32))


def test_an_input_is_const(backend):
    with pytest.raises(CompileError):
        backend.run(Kernel("writes", {"x": In[f32, N]}, "x(i) = 1;", over="x"), np.zeros(1, f32))


def test_lower_describes_the_call(backend):
    x = backend.array(grid(2, 3))
    lowered = axpy.using(block=(8, 4)).lower(2.0, x, x)
    assert (lowered.kernel_name, lowered.cube_dim) == ("axpy", (8, 4, 1))
    assert lowered.dialect is (Dialect.CPU if backend.name == "cpu" else Dialect.CUDA)
    assert ([b.position for b in lowered.inputs], [b.position for b in lowered.outputs]) == ([0, 1], [2])
    assert (lowered.f16, lowered.bf16, lowered.wmma_activated, lowered.items) == (False, False, False, {Item(f32)})


@pytest.mark.parametrize(
    ("ty", "body", "headers"),
    [
        (f32, "// f16 and wmma\nint half = 1, bf16_count = half;", []),
        (f16, "", ["cuda_fp16.h"]),
        (f32, "x(0) = bf16(1.0f);", ["cuda_bf16.h"]),
        (e4m3, "", ["cuda_fp8.h"]),
    ],
)
def test_includes_follow_from_what_is_used(ty, body, headers):
    lowered = Kernel("uses", {"x": Out[ty]}, body, grid=1).compile("sm_80", np.zeros(1, ty)).kernel
    compiled = re.sub(r"(?s)#if 0 // cubepack guesses.*?#endif", "", str(lowered))
    assert re.findall(r"(?m)^#include <(.*)>", compiled) == headers
    assert (lowered.f16, lowered.bf16) == ("cuda_fp16.h" in headers, "cuda_bf16.h" in headers)


def test_explain_shows_every_field():
    x = grid(2, 3)
    rows = [line.split() for line in axpy.explain(2.5, x, x[::-1]).splitlines()]
    assert ["0", "f32", "a", "2.5"] in rows
    assert ["address", "type", "U32"] in rows
    assert ["104", "u32", "y.strides", "(-3,", "1)"] in rows


@pytest.mark.parametrize(
    ("params", "options", "error", "message"),
    [
        ({"a": float}, {}, TypeError, "disagree"),
        ({"a": Scalar[float]}, {}, TypeError, "disagree"),
        ({"a": str}, {}, TypeError, "must be In, Out"),
        ({"a": In}, {}, TypeError, "type in brackets"),
        ({"a": In[f32, 2]}, {}, TypeError, "Literal"),
        ({"a": FastDivmod[i32]}, {}, TypeError, "u32"),
        ({"a": Const[str]}, {}, TypeError, "Enum"),
        ({"a": Annotated[In[f32], "K"]}, {}, TypeError, "order"),
        ({"new": int}, {}, ValueError, "C\\+\\+ keyword"),
        ({"N": In[f32, N]}, {}, ValueError, "used twice"),
        ({"a": In[T, T]}, {}, ValueError, "used twice"),
        ({"a": In[T, N]}, {"over": "b"}, ValueError, "uses b"),
        ({"a": Scalar[f32]}, {"grid": "a"}, ValueError, "uses a"),
        ({"a": In[T, N]}, {"grid": "N / 2"}, ValueError, "cannot use"),
        ({"a": In[T, N]}, {"require": "N =="}, ValueError, "not an expression"),
        ({}, {"grid": (1, 1, 1, 1)}, ValueError, "one to three"),
        ({}, {"gird": 1}, TypeError, "gird"),
        ({}, {"options": "-O3"}, TypeError, "sequence of strings"),
    ],
)
def test_a_bad_definition_is_refused_at_once(params, options, error, message):
    with pytest.raises(error, match=message):
        Kernel("bad", params, "", **options)


Float = TypeVar("Float", f32, f64)


@kernel(over="c", require=("K % 2 == 0", "n < c.size"))
def guarded(a: In[Float, M, K], b: Annotated[In[Float, K, Literal[3]], "C"], c: Out[f32, M], n: Scalar[u8]):
    return "c(i) = 1;"


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"a": grid(2, 4, dtype=i32)}, TypeError, "a has dtype i32, but Float must be f32 or f64"),
        ({"b": grid(4, 3, dtype=f64)}, TypeError, "b has dtype f64, but Float is f32 from a"),
        ({"c": np.zeros(2)}, TypeError, "c has dtype f64, but must be f32"),
        ({"a": grid(8)}, ValueError, "a has rank 1, but must have rank 2"),
        ({"b": grid(6, 3)}, ValueError, r"b.shape\[0\] is 6, but K is 4 from a.shape\[1\]"),
        ({"b": grid(4, 2)}, ValueError, r"b.shape\[1\] is 2, but must be 3"),
        ({"b": grid(3, 4).T}, ValueError, "b must be C-contiguous"),
        ({"a": grid(2, 3), "b": grid(3, 3)}, ValueError, "require 'K % 2 == 0' does not hold, with K = 3"),
        ({"n": 2}, ValueError, "require .* with n = 2, c.size = 2"),
        ({"n": -1}, OverflowError, "n is -1, which does not fit u8"),
        ({"n": 1.0}, TypeError, "require .*: n is the float 1.0"),
        ({"a": [[1.0]]}, TypeError, "a must be an array, not list"),
        ({"a": None}, TypeError, "a must be an array, not NoneType"),
        ({"c": np.broadcast_to(np.zeros(2, f32), 2)}, ValueError, "c is an output, but the array is read-only"),
    ],
)
def test_bad_arguments_are_named_and_nothing_is_written(backend, changes, error, message):
    arguments = {"a": grid(2, 4), "b": grid(4, 3), "c": np.zeros(2, f32), "n": 1, **changes}
    with pytest.raises(error, match=r"guarded\(\): " + message):
        backend.run(guarded, **arguments)
    assert not arguments["c"].any()
