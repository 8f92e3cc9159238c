"""An operator foretells the outputs, or the error, that a call then gives. Nothing here compiles."""

from fractions import Fraction

import numpy as np
import pytest

import cubepack
from cubepack import NEW, NEW_LIKE, In, Out, Scalar, elementwise, f32, i64, reduction
from cubepack._native.call.rehearsal import arrays_of
from cubepack.backends import HOST
from cubepack.kernels.interface import Handle
from cubepack.operators.parameters import Parameters
from cubepack.operators.shapes import Array, Symbol, order_in_memory, output_shapes
from cubepack.symbols import K, Lead, M, N, T

from .views import random_shape, random_view

pytestmark = pytest.mark.cpu


@elementwise
def blend(x: In[T], y: In[T], z: In[T], out: Out[T] = NEW_LIKE):
    return "out = x + y + z;"


@reduction(combine="a + b", identity="0")
def dot(x: In[T], y: In[T], out: Out[T] = NEW):
    return "x * y"


def outcome(function):
    try:
        return function()
    except (TypeError, ValueError, OverflowError) as error:
        return type(error), str(error)


def made_by_a_call(kernel, arguments):
    """(shape, strides) of the last output."""
    *_, (*_, shape, strides) = arrays_of(Handle(kernel).prepare((), arguments))
    return shape, strides


def foretold(kernel, arguments, extent):
    def described(name, value):
        if isinstance(value, np.ndarray):
            return Array("f32", tuple(map(extent, value.shape)))
        return Symbol("i64", extent(value)) if name == "d" else value

    parameters = Parameters(kernel, "an operator")
    values = parameters.by_slot({name: described(name, value) for name, value in arguments.items()})
    return output_shapes(parameters, values, bool, lambda: HOST)[-1].shape


def compare(kernel, **arguments):
    """Gives the error's type, or None."""
    expected = outcome(lambda: made_by_a_call(kernel, arguments)[0])
    assert outcome(lambda: foretold(kernel, arguments, int)) == expected, arguments
    error = expected[0] if expected and isinstance(expected[0], type) else None
    if error is not OverflowError:  # a library bounds its own symbols, for which fractions stand in
        symbolic = outcome(lambda: foretold(kernel, arguments, Fraction))
        assert symbolic[0] is error if error else symbolic == expected, arguments
    return error


def operands(rng, count):
    shape = random_shape(rng, rng.integers(0, 5))

    def one():
        extents = [rng.choice([extent, 1, extent + 1], p=[0.75, 0.2, 0.05]) for extent in shape]
        return random_view(rng, tuple(extents[rng.integers(0, len(shape) + 1) * (rng.random() < 0.3) :]), f32)

    return [one() for _ in range(count)]


def test_broadcasting_and_the_order_of_axes():
    rng, errors, reordered = np.random.default_rng(0), set(), 0
    for _ in range(600):
        arguments = dict(zip("xyz", operands(rng, 3), strict=True))
        errors.add(error := compare(blend, **arguments))
        if error is None:
            (shape, strides), x = made_by_a_call(blend, arguments), arguments["x"]
            if x.ndim == len(shape) and 0 not in shape:
                order = order_in_memory(x.shape, tuple(map(abs, x.strides)), bool)
                dense = np.empty([shape[axis] for axis in order], "u1").transpose(np.argsort(order))
                assert dense.strides == strides
                reordered += order != sorted(order)
    assert errors == {None, ValueError} and reordered > 20


def test_reductions():
    rng, errors = np.random.default_rng(1), set()
    axes = [None, None, 0, -1, 1, 3, -5, (), (0, -1), (1, 0), (0, 2), 1.0, True, np.int64(0), 2**70]
    flags = [False, True, 0, 2, np.True_] * 3 + [None, "yes"]
    for _ in range(300):
        x, y = operands(rng, 2)
        axis, keepdims = axes[rng.integers(len(axes))], flags[rng.integers(len(flags))]
        errors.add(compare(dot, x=x, y=y, axis=axis, keepdims=keepdims))
    assert errors == {None, ValueError, TypeError, np.exceptions.AxisError}


SIGNS = ["+", "-", "*", "//", "%", "//", "%", "and", "or", "<", "==", ">=", "!="]


def random_expression(rng, depth):
    if not depth:
        return rng.choice(
            ["N", "M", "d", "d", "x.size", "Lead", "y.shape(0)", "x.shape(-1)", "SM_COUNT", "0", "2", "7"]
        )
    forms = [f"({{}} {sign} {{}})" for sign in SIGNS]
    form = rng.choice([*forms, "min({}, {})", "max({}, {})", "cdiv({}, {})", "next_pow2({})"])
    return form.format(random_expression(rng, depth - 1), random_expression(rng, rng.integers(depth)))


def test_computed_axes():
    rng, errors = np.random.default_rng(2), set()

    def sized(x: In[T, *Lead, N], y: In[T, M, N], d: Scalar[i64], out: Out[T, *Lead, K] = NEW):
        return ""

    for _ in range(80):
        axes = {"K": f"min({random_expression(rng, rng.integers(1, 4))}, 1000)"}
        kernel = cubepack.kernel(over="out", axes=axes)(sized)
        for d in (0, 1, 3, -2, 2**62):
            x = np.empty(random_shape(rng, rng.integers(1, 4)), f32)
            y = np.empty((rng.integers(0, 4), x.shape[-1] + (rng.random() < 0.05)), f32)
            errors.add(compare(kernel, x=x, y=y, d=d))
    assert errors == {None, ValueError, OverflowError}
