"""What the call path promises the compiler, and that nobody else is held to it."""

import numpy as np
import pytest

from cubepack import AddressType, In, InOut, Kernel, KernelLauncher, Out, elementwise, f16, f32, i32, kernel, u32
from cubepack.symbols import N, T


@kernel(over="out")
def accumulate(x: In[f32, N], out: InOut[f32, N]):
    return "out(i) += x(i);"


@kernel(over="out")
def double(x: In[f32, N], out: Out[f32, N]):
    return "out(i) = 2 * x(i);"


@elementwise
def subtract(out: Out[T], y: In[T], x: In[T]):
    return "out = x - y;"


def ptx_of(function, dtype=f32, arrays=2):
    return function.compile("sm_90", *np.zeros((arrays, 64), dtype)).ptx


def test_a_launch_of_one_axis_reads_no_other():
    assert "tid.y" not in ptx_of(double)
    assert ptx_of(double[2, 32]) == ptx_of(double)
    assert "ctaid.y" in ptx_of(double[(1, 2), 32])
    assert "tid.y" in ptx_of(double.using(block=(8, 4)))


def test_a_block_of_several_axes_covers_the_work(backend):
    x, out = np.arange(100, dtype=f32), np.ones(100, f32)
    backend.run(accumulate.using(block=(4, 3, 2)), x, out)
    np.testing.assert_array_equal(out, x + 1)


@pytest.mark.parametrize("grid", [1, (2, 3, 2)])
def test_a_launcher_may_choose_any_grid(backend, grid):
    x, out = backend.array(np.arange(1000, dtype=f32)), backend.array(np.ones(1000, f32))
    lowered = accumulate.lower(x, out)
    launcher = KernelLauncher(lowered.info.address_type)
    launcher.register_tensor(x)
    launcher.register_tensor(out)
    assert (lowered.options, launcher.pack()) == ((), accumulate.pack(x, out))
    launcher.launch(lowered, grid)
    launcher.launch(accumulate.compile(None, x, out).kernel, grid)
    if backend.executes:
        np.testing.assert_array_equal(backend.numpy(out), 2 * np.arange(1000) + 1)


def test_loads_are_read_only_just_where_nothing_can_write_there():
    assert "ld.global.nc" in ptx_of(double)
    assert "ld.global.nc" not in ptx_of(accumulate)
    assert "ld.global.nc" not in ptx_of(subtract, arrays=3)


def reads_only(body, preamble=""):
    params = {"x": In[f32, N], "y": In[f32, N], "address": int, "out": Out[f32, N]}
    function = Kernel("k", params, f"out(i) = y(i); {body}", preamble=preamble, over="out")
    x, y, out = np.zeros((3, 64), f32)
    return "ld.global.nc" in function.compile("sm_90", x, y, 0, out).ptx


@pytest.mark.parametrize(
    ("body", "preamble"),
    [
        ("out(i) += F(x(i));", "using F = float;"),
        ("((float4*)out.data())[i] = reinterpret_cast<const float4*>(x.data())[i];", "#include <cmath>"),
        ("f32* p = out.data(); for (int k = 0; k < N; ++k, p += 3) atomicAdd(p, sin(x(k)));", ""),
        ('out(int(x(i))) = 1; count += 1; printf("%d", i);', "__device__ int count;"),
    ],
)
def test_code_that_writes_only_its_outputs_keeps_read_only_loads(body, preamble):
    assert reads_only(body, preamble)


@pytest.mark.parametrize(
    ("body", "preamble"),
    [
        ("const_cast<f32&>(x(i)) = 1;", ""),
        ("(decltype(out(i)))x(i) = 1;", ""),
        ("*P(&x(i)) = 1;", "using P = f32*;"),
        ("atomicAdd((f32*)x.data(), 1.f);", ""),
        ("*(address ? out.data() : (f32*)x.data()) = 1;", ""),
        ("((f32*)x.data())[&out(i) - out.data()] = 1;", ""),
        ("*(f32*)address = 1;", ""),
        ("poke(x(i));", "__device__ __noinline__ void poke(const f32& v) { (f32&)v = 1; }"),
        ('asm volatile("{ .reg .u64 p; mov.u64 p, %0; st.f32 [p], 0f00000000; }" :: "l"(&x(i)));', ""),
    ],
)
def test_code_that_could_write_to_an_input_loses_them(body, preamble):
    assert not reads_only(body, preamble)


def test_a_write_through_one_input_is_seen_through_another(backend):
    params = {"x": In[i32, N], "y": In[i32, N], "out": Out[i32, N]}
    poke = Kernel("poke", params, "i32 before = y(i); (i32&)x(i) = 5; out(i) = y(i) - before;", over="out")
    x, out = np.ones(4, i32), np.zeros(4, i32)
    backend.run(poke, x, x, out)
    assert out.tolist() == [4] * 4


@pytest.mark.parametrize(("operator", "reference"), [("+", np.add), ("-", np.subtract), ("*", np.multiply)])
def test_one_operation_on_f16_rounds_as_f32_would(backend, operator, reference):
    def lone(out: Out[f16], y: In[f16], x: In[f16]):
        return f"out = x {operator} y;"

    function = elementwise(lone)
    x, y = np.random.default_rng(0).integers(0, 2**16, (2, 4104), np.uint16).view(f16)[:, :4099]
    backend.run(function, out := np.zeros_like(x), y, x)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(out, reference(x.astype(f32), y.astype(f32)).astype(f16))


def test_indices_are_divided_exactly(backend):
    @elementwise(address_type=AddressType.U32)
    def divide(n: In[u32], d: In[u32], quotient: Out[u32], remainder: Out[u32]):
        return "const auto both = cubepack::divide_indices(n, d); quotient = both.quotient, remainder = both.remainder;"

    rng, top = np.random.default_rng(0), 2**31 - 1
    near_powers = 2 ** np.arange(32)[:, None] + [-1, 0, 1]
    d = np.append(near_powers, 2 ** rng.uniform(0, 31, 900)).clip(1, top).astype(u32)
    n = np.stack([top // d * d, top // d * d - 1, np.full_like(d, top), d - 1, rng.integers(0, top, d.size, u32)])
    backend.run(divide, n, d, quotient := np.zeros_like(n), remainder := np.zeros_like(n))
    np.testing.assert_array_equal([quotient, remainder], np.divmod(n, d))
