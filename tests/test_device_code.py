"""What the call path promises the compiler, and that nobody else is held to it."""

import numpy as np
import pytest

from cubepack import In, InOut, Kernel, KernelLauncher, Out, elementwise, f16, f32, i32, kernel
from cubepack.codegen.promises import keeps_const, words_of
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


def test_only_a_grid_that_the_kernel_chose_is_taken_to_have_one_axis():
    assert "ctaid.y" not in ptx_of(double)
    assert "ctaid.y" in ptx_of(double[2, 32])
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


@pytest.mark.cpu
@pytest.mark.parametrize(
    ("body", "preamble", "options"),
    [
        ("const_cast<f32&>(x(i)) = 1;", "", ()),
        ("*(f32*)&x(i) = 1;", "", ()),
        ("(f32& /* written */)x(i) = 1;", "", ()),
        ("*(f32* const)&x(i) = 1;", "", ()),
        ("(decltype(out(i)))x(i) = 1;", "", ()),
        ("out.data()[1] = 1;", "", ()),
        ("*P(&x(i)) = 1;", "using P = f32*;", ()),
        ("*(P)&x(i) = 1;", "", ("-DP=f32*",)),
        ("poke(x(i));", '#include "poke.h"', ()),
        ('asm("st.f32 [%0], 0f00000000;" :: "l"(&x(i)));', "", ()),
    ],
)
def test_code_that_could_write_to_an_input_is_noticed(body, preamble, options):
    assert not keeps_const(words_of(body, preamble, options))


def test_a_write_through_one_input_is_seen_through_another(backend):
    params = {"x": In[i32, N], "y": In[i32, N], "out": Out[i32, N]}
    poke = Kernel("poke", params, "i32 before = y(i); (i32&)x(i) = 5; out(i) = y(i) - before;", over="out")
    x, out = np.ones(4, i32), np.zeros(4, i32)
    backend.run(poke, x, x, out)
    assert out.tolist() == [4] * 4


@pytest.mark.parametrize(("operator", "reference"), [("+", np.add), ("-", np.subtract), ("*", np.multiply)])
def test_one_operation_on_f16_runs_in_pairs_and_rounds_as_f32_would(backend, operator, reference):
    def lone(out: Out[f16], y: In[f16], x: In[f16]):
        return f"out = x {operator} y;"

    function = elementwise(lone)
    x, y = np.random.default_rng(0).integers(0, 2**16, (2, 4104), np.uint16).view(f16)[:, :4099]
    backend.run(function, out := np.zeros_like(x), y, x)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(out, reference(x.astype(f32), y.astype(f32)).astype(f16))
    assert ".f16x2" in ptx_of(function, f16, arrays=3)
