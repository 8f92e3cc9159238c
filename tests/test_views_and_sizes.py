"""Small inputs of the kinds that make launchers misread arrays, and large ones that make indices wrap."""

import logging
import mmap

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from cubepack import NEW, AddressType, In, InOut, Kernel, Out, elementwise, f32, i32, i64, kernel, u8
from cubepack.symbols import B, M, N, T

U32, U64 = AddressType.U32, AddressType.U64


@kernel(over="out")
def copy(x: In[T], out: Out[T] = NEW):
    return "out[i] = x[i];"


@elementwise
def copy_each(x: In[T], out: Out[T] = NEW):
    return "out = x;"


def counting(n):
    return np.arange(n, dtype=i32)


VIEWS = {
    "slice": counting(10).reshape(2, 5)[:, :4],
    "transpose": np.array([[1, 3], [2, 4]], i32).T,
    "zero stride": np.broadcast_to(np.ones(1, i32), 4),
    "negative stride": counting(4)[::-1],
    "unused stride": np.ndarray((1, 4), i32, counting(4), 0, (4 * 2**32, 4)),
    "sliding window": sliding_window_view(counting(12).reshape(1, 12), 4, axis=1),
    "unaligned start": counting(5)[1:],
}


@pytest.mark.parametrize("copier", [copy, copy_each], ids=["kernel", "elementwise"])
@pytest.mark.parametrize("name", VIEWS)
def test_a_view_is_copied_as_numpy_sees_it(backend, copier, name):
    out = np.zeros(VIEWS[name].shape, i32)
    backend.run(copier, VIEWS[name], out)
    assert out.tolist() == VIEWS[name].tolist()


@pytest.mark.parametrize("address_type", AddressType)
def test_negative_strides_at_both_address_types(backend, address_type):
    assert backend.run(copy.using(address_type=address_type), counting(4)[::-1]).tolist() == [3, 2, 1, 0]


def test_odd_byte_strides_and_swapped_bytes_are_refused(backend):
    field = np.zeros(4, [("value", "i4"), ("tag", "u1")])["value"]
    with pytest.raises(ValueError, match=r"x is misaligned: its byte strides \(5,\)"):
        backend.run(copy, field)
    with pytest.raises(TypeError, match="byte-swapped"):
        copy(counting(4).astype(">i4"))


@pytest.mark.parametrize("shape", [(0, 0), (2, 0, 3)])
def test_nothing_to_do_launches_and_compiles_nothing(backend, shape):
    broken = Kernel("broken", {"x": In[f32]}, "not C++", over="x")
    x = np.zeros(shape, f32)
    backend.run(broken, x)
    backend.run(broken[(3, 0), 1], np.zeros(2, f32))
    assert backend.run(copy_each, x).shape == shape


def untouched(backend, shape, strides=None):
    """Bytes that cost nothing until they are written."""
    size = int(np.prod(shape)) if strides is None else 1 + int(np.dot(np.subtract(shape, 1), strides))
    if backend.name == "cpu":
        return np.ndarray(shape, u8, mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | 0x4000), 0, strides)  # NORESERVE
    import cupy

    return cupy.ndarray(shape, u8, cupy.cuda.alloc(size), strides)


@pytest.mark.parametrize("strides", [(2**62, 8), (2**61, 2**61), (-(2**62), -(2**62)), (-(2**63), 8)])
@pytest.mark.parametrize("dtype", ["u1", "f8"])
def test_strides_that_reach_past_any_memory_are_refused(dtype, strides):
    touch = Kernel("touch", {"x": In[np.dtype(dtype).type]}, "", grid=1)
    with pytest.raises(ValueError, match=r"touch\(\): x has shape \(5, 5\) and strides .* which no memory can hold"):
        touch(np.lib.stride_tricks.as_strided(np.zeros(1, dtype), (5, 5), strides))
    touch(np.lib.stride_tricks.as_strided(np.zeros(1, dtype), (5, 0), strides))


def test_a_large_span_of_few_elements_is_u64(backend):
    far, out = untouched(backend, (2,), (2**32,)), backend.array(np.zeros(2, u8))
    assert copy.lower(far, out).info.address_type is U64
    with pytest.raises(OverflowError, match=r"x, with shape \(2,\) and strides \(4294967296,\), does not fit"):
        copy.using(address_type=U32)(far, out)
    copy(backend.array(np.array([3, 4], u8)), far)
    copy(far, out)
    assert not backend.executes or backend.numpy(out).tolist() == [3, 4]


def test_offsets_past_2_to_the_31_do_not_wrap(backend):
    @kernel(grid=1, block=1)
    def last_batch(x: In[u8, B, M, N], out: Out[i64, T]):
        return "out(0) = &x(B - 1, 0, 0) - x.data();"

    x, out = untouched(backend, (320, 2560, 3072)), backend.array(np.zeros(1, i64))
    assert last_batch.lower(x, out).info.address_type is U64
    last_batch(x, out)
    assert not backend.executes or backend.numpy(out)[0] == 2_508_718_080


def test_rounded_up_threads_count_toward_the_address_type(backend):
    tail = Kernel("tail", {"x": InOut[u8, N]}, "if (i >= N - 2) x(i) = 1 + (i == N - 1);", over="x")
    x = untouched(backend, (2**31 - 5,))
    assert tail.lower(x).info.address_type is U64
    assert tail.lower(x[: 2**30 - 256]).info.address_type is U32
    with pytest.raises(OverflowError, match="plus 2147483648 threads"):
        tail.using(address_type=U32)(x)
    if backend.name == "cpu":  # a stand-in driver would take many minutes over so many threads
        tail(x)
        assert x[-3:].tolist() == [0, 1, 2]


def test_a_grid_stride_loop_near_the_limit_ends(backend):
    @kernel(grid=16, block=256)
    def last_steps(x: In[u8, N], steps: InOut[i64, M]):
        return "for (Index k = N - 5000 + ABSOLUTE_POS; k < N; k += 4096) atomicAdd(&steps(0), k < 0 ? 1 << 20 : 1);"

    x, steps = untouched(backend, (2**31 - 1001,)), backend.array(np.zeros(1, i64))
    assert last_steps.lower(x, steps).info.address_type is U64
    last_steps(x, steps)
    assert not backend.executes or backend.numpy(steps)[0] == 5000


@pytest.mark.parametrize(
    ("grid", "block", "message"),
    [
        ((1, 65536, 1), 1, "grid.y is 65536, but the limit is 65535"),
        (2**31, 1, "grid.x is 2147483648, but the limit is 2147483647"),
        (-1, 1, "grid.x is -1"),
        (1, (1, 1, 65), "block.z is 65, but the limit is 64"),
        (1, (64, 32), "2048 threads, but the limit is 1024"),
        (1, 0, "block.x is 0"),
    ],
)
def test_geometry_past_a_limit_names_it(backend, grid, block, message):
    with pytest.raises(ValueError, match=message):
        backend.run(copy[grid, block], counting(2))


def test_too_many_parameter_bytes_names_both_sizes(backend):
    wide = Kernel("wide", {f"x{k}": In[u8] for k in range(130)}, "", grid=1)
    with pytest.raises(ValueError, match="take 36920 bytes, but the limit is 32764"):
        wide(*[backend.array(as_strided(np.zeros(1, u8), (1,) * 32))] * 130)


def test_two_kernels_of_one_name_each_run_their_own_body(backend):
    out = np.zeros(1, i32)
    for value in (1, 2):
        backend.run(Kernel("same", {"out": Out[i32]}, f"out[i] = {value};", over="out"), out)
        assert out[0] == value


def test_sizes_and_scalar_values_make_no_new_variant(backend, caplog):
    fill = Kernel(f"fill_{backend.name}", {"n": int, "out": Out[i64, N]}, "out(i) = n;", over="out")
    with caplog.at_level(logging.DEBUG, "cubepack"):
        for n, length in [(1, 5), (3, 8), (8, 1001), (16, 1)]:
            fill[2, 32 * n](n, backend.array(np.zeros(length, i64)))
    assert len(caplog.records) == 1
