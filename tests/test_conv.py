"""cubepack.conv against a direct convolution in float64."""

import copy
import re
from typing import NamedTuple

import numpy as np
import pytest

from cubepack import AddressType, KernelLauncher, bf16, conv, f16, f32, f64
from cubepack.conv import ConvolutionOperation, RuntimeArgsLaunch
from cubepack.conv.kernels import plan_for
from cubepack.conv.window import Window

OPERATIONS = ["forward", "forward_transposed", "backward_data", "backward_weight"]


class Case(NamedTuple):
    x: tuple
    weight: tuple
    stride: tuple
    padding: tuple
    dilation: tuple


CASES_2D = [
    Case((2, 9, 8, 3), (17, 3, 3, 3), (1, 1), (1, 1), (1, 1)),
    Case((1, 10, 11, 17), (3, 3, 2, 17), (2, 3), (0, 2), (2, 1)),
    Case((1, 3, 2, 66), (65, 1, 2, 66), (1, 1), (0, 0), (1, 1)),  # more than one tile of columns
    Case((2, 2, 5, 16), (1, 2, 1, 16), (3, 2), (4, 0), (1, 5)),  # some windows are all padding
]
CASE_1D = Case((3, 31, 17), (5, 4, 17), (3,), (2,), (2,))
CASE_3D = Case((2, 4, 5, 6, 3), (4, 2, 3, 2, 3), (1, 2, 3), (1, 0, 2), (2, 1, 1))


def direct(case, x, weight, gradient):
    """The output, and the gradients of x and the weight, tap by tap."""
    x, weight, gradient = (array.astype(f64) for array in (x, weight, gradient))
    padded = np.pad(x, [(0, 0), *((p, p) for p in case.padding), (0, 0)])
    y, dx, dw = np.zeros_like(gradient), np.zeros_like(padded), np.zeros_like(weight)
    pixels = list(range(x.ndim - 1))
    for tap in np.ndindex(weight.shape[1:-1]):
        axes = zip(tap, case.dilation, case.stride, y.shape[1:-1], strict=True)
        under = (slice(None), *(slice(t * d, t * d + n * s, s) for t, d, s, n in axes))
        y += padded[under] @ weight[:, *tap].T
        dx[under] += gradient @ weight[:, *tap]
        dw[:, *tap] = np.tensordot(gradient, padded[under], (pixels, pixels))
    return y, dx[:, *(slice(p, p + n) for p, n in zip(case.padding, x.shape[1:-1], strict=True))], dw


def problem(operation, case, dtype, view=np.ascontiguousarray):
    """The arguments, the options and the exact result."""
    rng = np.random.default_rng(0)

    def random(*shape):
        return view(rng.standard_normal(shape).astype(dtype))

    axes = zip(case.x[1:-1], case.weight[1:-1], case.stride, case.padding, case.dilation, strict=True)
    places, left_over = zip(*(divmod(n + 2 * p - d * (t - 1) - 1, s) for n, t, s, p, d in axes), strict=True)
    x, weight = random(*case.x), random(*case.weight)
    gradient = random(case.x[0], *(n + 1 for n in places), case.weight[0])
    y, dx, dw = direct(case, x, weight, gradient)
    options = {"stride": case.stride, "padding": case.padding, "dilation": case.dilation}
    if operation == "forward":
        bias = random(case.weight[0])
        return (x, weight, bias), options, y + bias.astype(f64)
    if operation == "forward_transposed":
        bias = random(case.x[-1])
        return (gradient, weight, bias), {**options, "output_padding": left_over}, dx + bias.astype(f64)
    if operation == "backward_data":
        return (gradient, weight, case.x), options, dx
    return (gradient, x, case.weight), options, dw


def assert_close(got, expected, dtype):
    """Sums are kept in f32 or better, so a narrow result is off by its one rounding."""
    rtol, atol = {f16: (2**-11, 1e-4), bf16: (2**-8, 1e-4), f32: (0, 1e-4), f64: (0, 1e-12)}[dtype]
    assert (got.shape, got.dtype) == (expected.shape, dtype)
    np.testing.assert_allclose(got.astype(f64), expected, rtol, atol, equal_nan=False)


def check(backend, operation, case, dtype, view=np.ascontiguousarray):
    args, options, expected = problem(operation, case, dtype, view)
    out = view(np.full(expected.shape, np.nan, dtype))
    backend.run(getattr(conv, operation), *args, **options, out=out)
    assert_close(out, expected, dtype)


def scattered(array):
    """The same values with the axes stored in reverse order, each running backwards, with gaps."""
    every_other = (slice(None, None, -2),) * array.ndim
    view = np.full([2 * n for n in array.shape], np.nan, array.dtype, order="F")[every_other]
    view[...] = array
    return view


@pytest.mark.parametrize("case", CASES_2D)
@pytest.mark.parametrize("operation", OPERATIONS)
def test_each_operation_in_f32(backend, operation, case):
    check(backend, operation, case, f32)


@pytest.mark.parametrize("case", CASES_2D)
@pytest.mark.parametrize(
    ("operation", "dtype"),
    [("forward", f16), ("forward_transposed", bf16), ("backward_data", f16), ("backward_weight", bf16)],
)
def test_each_operation_on_tensor_cores(backend, operation, dtype, case):
    check(backend, operation, case, dtype)


@pytest.mark.parametrize(
    ("operation", "case", "dtype"),
    [
        ("forward", CASE_3D, f64),
        ("forward_transposed", CASE_1D, f32),
        ("backward_data", CASE_3D, f32),
        ("backward_weight", CASE_1D, f32),
    ],
)
def test_one_and_three_spatial_axes(backend, operation, case, dtype):
    check(backend, operation, case, dtype)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_every_array_may_be_a_strided_view(backend, operation):
    check(backend, operation, CASES_2D[1], f32, scattered)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_the_output_is_allocated_when_left_out(backend, operation):
    args, options, expected = problem(operation, CASES_2D[1], f32, scattered)
    out = backend.run(getattr(conv, operation), *args, **options)
    assert out.flags.c_contiguous
    assert_close(out, expected, f32)


@pytest.mark.parametrize(
    "case", [CASES_2D[0]._replace(x=(0, 4, 4, 3)), Case((1, 4, 4, 0), (2, 3, 3, 0), *CASES_2D[0][2:])]
)
@pytest.mark.parametrize("operation", OPERATIONS)
def test_an_empty_batch_or_no_channels_is_an_empty_sum(backend, operation, case):
    check(backend, operation, case, f32)


def test_bias_is_optional_and_the_filter_is_not_flipped(backend):
    x, weight = f32([1, 2, 4, 8]).reshape(1, 4, 1), f32([1, 10]).reshape(1, 2, 1)
    assert backend.run(conv.forward, x, weight).ravel().tolist() == [21, 42, 84]


def test_coordinates_in_a_huge_padding_do_not_wrap():
    x, weight = f32([3, 5]).reshape(1, 2, 1), f32([1, 10, 100]).reshape(1, 3, 1)
    far = 2**32
    assert conv.forward(x, weight, padding=far, dilation=far).ravel().tolist() == [30, 50]


def test_only_narrow_floats_use_wmma():
    window = Window.of((1,), 1, 0, 1)
    for dtype, narrow in (f32, False), (f16, True):
        x, weight, out = (np.zeros((1, 1, 1), dtype) for _ in range(3))
        kernel, *rest = plan_for(ConvolutionOperation.Forward, narrow, window, x.shape, x.shape, x.shape)
        assert kernel.lower(x, weight, None, out, *rest).wmma_activated == narrow


def test_torch_tensors_agree_with_torch():
    torch = pytest.importorskip("torch")
    x, weight = torch.randn(2, 3, 9, 8), torch.randn(3, 3, 3, 2)
    bias, options = torch.randn(3), {"stride": 2, "padding": (1, 0), "dilation": (1, 2)}
    for ours, theirs, extra in [
        (conv.forward, torch.conv2d, {}),
        (conv.forward_transposed, torch.conv_transpose2d, {"output_padding": (1, 0)}),
    ]:
        got = ours(x.movedim(1, -1), weight.movedim(1, -1), bias, **options, **extra)
        expected = theirs(x, weight, bias, **options, **extra)
        torch.testing.assert_close(got.movedim(-1, 1), expected, atol=1e-4, rtol=0)


def test_runtime_args_register_as_five_u32():
    args = RuntimeArgsLaunch(36, 3, 4, ConvolutionOperation.Forward)
    launcher = KernelLauncher(AddressType.U32)
    launcher.register(args)
    assert np.frombuffer(launcher.pack(), np.uint32).tolist() == [36, 3, 4, 1, 2, 0]  # padded to 8 bytes
    assert copy.copy(args) == args != RuntimeArgsLaunch(36, 3, 4, ConvolutionOperation.BackwardData)


def zeros(*shape):
    return np.zeros(shape, f32)


X, W, Y = zeros(2, 5, 6, 3), zeros(4, 3, 3, 3), zeros(2, 3, 4, 4)


@pytest.mark.parametrize(
    ("operation", "args", "options", "cause"),
    [
        ("forward", (X[0, 0], W[0, 0]), {}, "x has rank 2, but must have 3 to 5"),
        ("forward", (X, W[0]), {}, "weight has rank 3, but x has rank 4"),
        ("forward", (X[..., :2], W), {}, "x has 2 channels (its last axis), but weight.shape[-1] is 3"),
        ("forward", (X, W[:, :0]), {}, "weight has the spatial extents (0, 3)"),
        ("forward", (X, W, zeros(3)), {}, "bias has shape (3,), but the other arguments call for (4,)"),
        ("forward", (X, W), {"out": zeros(2, 4, 3, 4)}, "out has shape (2, 4, 3, 4)"),
        ("forward", (X, W), {"stride": 0}, "stride is 0, but must be at least 1"),
        ("forward", (X, W), {"stride": 1.5}, "stride is 1.5, but must be an integer"),
        ("forward", (X, W), {"stride": (1, 1, 1)}, "stride is (1, 1, 1), but must have one value for each"),
        ("forward", (X, W), {"padding": (0, -1)}, "padding is (0, -1), but must be at least 0"),
        ("forward", (X, W), {"padding": "same"}, "padding is 'same', but must be an integer"),
        ("forward", (X, W), {"stride": {2, 1}}, "stride is {1, 2}, but must be an integer"),
        ("forward", (X, W), {"dilation": 0}, "dilation is 0"),
        ("forward", (X, W), {"dilation": 3}, "the dilated filter spans 7 on spatial axis 0"),
        ("forward_transposed", (X, W), {}, "x has 3 channels (its last axis), but weight.shape[0] is 4"),
        ("forward_transposed", (Y, W), {"output_padding": 1}, "output_padding is 1 on spatial axis 0"),
        ("forward_transposed", (Y, W), {"padding": 3}, "a padding of 3 leaves no output"),
        ("backward_data", (Y, W, (2, 5, 7, 3)), {}, "grad_output has shape (2, 3, 4, 4), but"),
        ("backward_data", (Y, W, (2, 5, 6, 2)), {}, "x_shape has 2 channels"),
        ("backward_data", (Y, W, (-2, 5, 6, 3)), {}, "x_shape is (-2, 5, 6, 3), but an extent cannot"),
        ("backward_data", (Y, W, X), {}, "x_shape is array("),
        ("backward_weight", (Y[:1], X, W.shape), {}, "grad_output has shape (1, 3, 4, 4), but"),
        ("backward_weight", (Y, X, (3, 3)), {}, "weight_shape has rank 2"),
    ],
)
def test_inconsistent_shapes_and_bad_options_name_their_cause(operation, args, options, cause):
    with pytest.raises(ValueError, match=re.escape(f"{operation}(): {cause}")):
        getattr(conv, operation)(*args, **options)


def test_wrong_kinds_of_array_are_refused_under_the_callers_names():
    with pytest.raises(TypeError, match=r"forward\(\): x has dtype int32, but must be f16, bf16, f32 or f64"):
        conv.forward(X.astype(np.int32), W)
    with pytest.raises(TypeError, match=r"forward\(\): weight must be an array"):
        conv.forward(X, W.tolist())
    with pytest.raises(TypeError, match=r"backward_weight\(\): grad_output has dtype f64"):
        conv.backward_weight(Y.astype(f64), X, W.shape)
    with pytest.raises(ValueError, match=r"forward\(\): .*overlap"):
        conv.forward(X, W[:3], padding=1, out=X)
