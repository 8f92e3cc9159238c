import re
import tracemalloc

import numpy as np
import pytest

from cubepack import (
    NEW,
    AddressType,
    In,
    InOut,
    Item,
    Out,
    Scalar,
    bf16,
    bool_,
    c64,
    c128,
    e4m3,
    e5m2,
    elementwise,
    f16,
    f32,
    f64,
    i8,
    i32,
    i64,
)
from cubepack.symbols import N, T, U

from .views import base_after_writing, random_shape, random_view


@elementwise
def axpy(a: Scalar[T], x: In[T], y: In[T], out: Out[T] = NEW):
    return "out = a * x + y;"


@elementwise
def convert(x: In[T], out: Out[U]):
    return "out = x;"


@pytest.mark.parametrize(
    ("ty", "address_type", "top_rank"),
    [
        (f32, AddressType.U32, 4), (f32, AddressType.U64, 3), (i8, AddressType.U32, 2),
        (bf16, AddressType.U32, 2), (c128, AddressType.U64, 1), (e4m3, AddressType.U32, 1),
    ],
)  # fmt: skip
def test_random_views_match_numpy(backend, ty, address_type, top_rank):
    rng = np.random.default_rng(top_rank)
    for _ in range(80):
        shape = random_shape(rng, rng.integers(0, top_rank + 1))
        narrower = [extent if rng.random() < 0.8 else 1 for extent in shape[rng.integers(0, len(shape) + 1) :]]
        x, y = random_view(rng, shape, ty), random_view(rng, tuple(narrower), ty)
        out = random_view(rng, shape, ty, writable=True)
        expected = base_after_writing(out, 2 * x.astype(c128).real + y.astype(c128).real)
        backend.run(axpy.using(address_type=address_type), 2, x, y, out)
        assert out.base.tobytes() == expected.tobytes()


def test_tails_and_rows_by_the_vector_path(backend):
    for length in (1, 3, 4, 5, 1027):
        x, out = np.arange(length, dtype=f32), np.full(length + 4, -1, f32)
        backend.run(axpy, 2, x, x, out[:length])
        assert out.tolist() == [*(3 * x), -1, -1, -1, -1]
    x, column = np.arange(60, dtype=f32).reshape(5, 12)[:, 4:], np.arange(5, dtype=f32)[:, None]
    np.testing.assert_array_equal(backend.run(axpy, 2, x, column), 2 * x + column)


def test_a_large_launch_is_spread_without_gaps(backend):
    x = np.arange(301 * 703, dtype=f32).reshape(301, 703)
    y = x.T.copy().T
    np.testing.assert_array_equal(backend.run(axpy, 2, x, y), 3 * x)


def test_contiguous_calls_share_one_variant(backend):
    arrays = [backend.array(np.zeros(shape, f32)) for shape in [(), (5,), (8,), (1001,), (2, 3), (2, 1, 3, 4)]]
    assert len({axpy.lower(2.0, x, x) for x in arrays}) == 1


def test_axes_merge_where_strides_allow():
    x = np.zeros((2, 3, 4, 10), f32)[..., :5]
    assert [binding.rank for binding in axpy.lower(2.0, x, x).inputs] == [2, 2]


@pytest.mark.parametrize("ty", [f32, bf16])
def test_contiguous_ptx_moves_16_bytes_at_a_time(ty):
    x = np.zeros(64, ty)
    compiled = axpy.compile("sm_90", 2.0, x, x)
    wide = r"\.global(?:\.nc)?\.(?:v4\.[buf]32|v2\.[buf]64)"
    assert (len(re.findall("ld" + wide, compiled.ptx)), len(re.findall("st" + wide, compiled.ptx))) == (2, 1)
    assert Item(ty, 16 // x.itemsize) in compiled.kernel.items


@pytest.mark.parametrize("address_type", AddressType)
def test_permuted_ptx_has_no_integer_division(address_type):
    x = np.zeros((3, 5, 7), f32)
    ptx = axpy.using(address_type=address_type).compile("sm_90", 2.0, x.T, x.T).ptx
    assert "mul.hi" in ptx
    assert not re.search(r"\b(div|rem)\.[su]", ptx)


def test_numbers_index_lookup_tables_and_early_return(backend):
    @elementwise
    def lookup(key: In[i32], shift: In[i32], table: In[f64, N], total: InOut[f64], where: Out[i64], odd: Out[bool_]):
        return "total += table(key + shift); if (key == 1) return; where = i + N; odd = i % 2;"

    key, total = np.array([[0, 1], [2, 0]], i32), np.ones((2, 2)).T
    where, odd = np.full((2, 2), -1), np.ones((2, 2), bool)
    backend.run(lookup, key, 1, np.array([0.0, 10, 20, 30]), total, where, odd)
    assert total.tolist() == [[11, 21], [31, 11]]
    assert (where.tolist(), odd.tolist()) == ([[4, 0], [6, 7]], [[False, False], [False, True]])


def test_narrow_elements_and_scalars_are_rounded_once_on_store(backend):
    x, out = np.array([256, 1], bf16), np.zeros(2, bf16)
    backend.run(axpy, 0.999, x, -x, out)
    assert out.tolist() == (f32(0.999) * x.astype(f32) - x.astype(f32)).astype(bf16).tolist()


@pytest.mark.parametrize(("ty", "largest"), [(f16, np.inf), (bf16, 999424), (e4m3, 448), (e5m2, 57344)])
def test_stores_round_as_the_gpu_does(backend, ty, largest):
    rng = np.random.default_rng(1)
    x = np.append(rng.normal(size=500) * 2.0 ** rng.integers(-18, 6, 500), [1.0625, 1.1875, 1 + 2**-8, 1e6]).astype(f32)
    out = np.zeros(x.shape, ty)
    backend.run(convert, x, out)
    assert out.astype(f64).tolist() == [*x[:-1].astype(ty).astype(f64), largest]


def test_complex_arithmetic(backend):
    @elementwise
    def mix(a: In[c64], b: In[c128], out: Out[c128] = NEW):
        return "out = exp(b) / conj(b) + a * b - 2 * sqrt(b) + abs(b) - log(b) + 1;"

    a, b = np.array([1 + 2j, -3j], c64), np.array([-0.5 + 1j, 2 - 1j])
    expected = np.exp(b) / b.conj() + a * b - 2 * np.sqrt(b) + abs(b) - np.log(b) + 1
    np.testing.assert_allclose(backend.run(mix, a, b), expected, rtol=1e-13)


def test_shapes_must_broadcast_and_outputs_never_do():
    x = np.zeros((2, 3), f32)
    with pytest.raises(ValueError, match=r"y has shape \(2,\), which does not broadcast with x's \(2, 3\)"):
        axpy(1, x, x[:, 0])
    with pytest.raises(ValueError, match=r"out has shape \(3,\).*never broadcast"):
        axpy(1, x, x, np.zeros(3, f32))
    with pytest.raises(TypeError, match="out must be an array, not float"):
        axpy(1, x, x, 0.0)
    with pytest.raises(TypeError, match="no argument is an array"):
        axpy(1, 2.0, 3.0)


def test_no_temporary_arrays_are_made():
    x = np.ones((512, 512), f32)
    args = 2.0, x, x.T, np.empty_like(x)
    axpy(*args)
    tracemalloc.start()
    axpy(*args)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1024


def test_continue_leaves_the_body(backend):
    @elementwise
    def keep(x: In[f32], out: InOut[f32]):
        return "if (x < 0) continue; out = x;"

    backend.run(keep, np.array([-1, 2], f32), out := np.array([9, 9], f32))
    assert out.tolist() == [9, 2]
