"""What training needs of `k.torch_op`: outputs in `backward`, unused gradients, autocast, and no term lost."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.testing import assert_close

from cubepack import NEW, In, InOut, Out, elementwise, f32, i32, kernel
from cubepack.symbols import M, N, T, U

from . import operator_kernels as kernels


@kernel(over="rstd")
def normalize(x: In[T, M, N], out: Out[T, M, N] = NEW, rstd: Out[T, M] = NEW):
    return """
    Acc<T> squares = 0;
    for (Index c = 0; c < N; ++c) squares += x(i, c) * x(i, c);
    rstd(i) = rsqrt(squares / N);
    for (Index c = 0; c < N; ++c) out(i, c) = x(i, c) * rstd(i);
    """


def normalize_gradient(grad, rstd_grad, x, *, rstd):
    rstd = rstd[:, None]
    through_rstd = (0 if rstd_grad is None else rstd_grad[:, None]) + (0 if grad is None else (grad * x).sum(1, True))
    return (0 if grad is None else grad * rstd) - through_rstd * x * rstd**3 / x.shape[1]


@elementwise
def square(x: In[T], out: Out[T]):
    return "out = x * x;"


@elementwise
def cube(x: In[T], out: Out[T] = NEW):
    return "out = x * x * x;"


@elementwise
def cube_gradient(grad: In[T], x: In[T], *, out: Out[T] = NEW):
    return "out = 3 * x * x * grad;"


@elementwise
def weigh(x: In[T], count: In[U], fixed: In[f32], *, y: In[T], out: Out[T] = NEW):
    return "out = x * count * fixed + y;"


square_into = square.torch_op("training::square_into")
accumulate = kernels.accumulate.torch_op("training::accumulate")
reverse_into = kernels.reverse_into.torch_op("training::reverse_into")


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, backend="aot_eager", fullgraph=True)


@pytest.fixture(params=["eager", "compiled"])
def run(request):
    return compiled if request.param == "compiled" else lambda function: function


@pytest.mark.parametrize("materialize_grads", [True, False])
def test_backward_gets_the_outputs_that_it_names(materialize_grads):
    op = normalize.torch_op("training::normalize", backward=normalize_gradient, materialize_grads=materialize_grads)
    x = torch.randn(3, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0), requires_grad=True)
    assert torch.autograd.gradcheck(op, x) and torch.autograd.gradgradcheck(op, x)
    losses = compiled(lambda x: op(x)[0].sin().sum())(x), torch.rms_norm(x, [4], eps=0).sin().sum()
    assert_close(*(torch.autograd.grad(loss, x) for loss in losses))


def test_only_an_output_that_backward_names_must_stay_as_it_was():
    op, x = normalize.torch_op("training::normalize", backward=normalize_gradient), torch.ones(2, 3, requires_grad=True)
    op(x)[0].mul_(2).sum().backward()
    out, rstd = op(x)
    rstd.mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()


def test_an_operator_or_a_kernel_as_backward_gets_an_output_by_name_too():
    @elementwise
    def exp(x: In[T], y: Out[T] = NEW):
        return "y = exp(x);"

    @elementwise
    def exp_gradient(grad: In[T], x: In[T], dx: Out[T] = NEW, *, y: In[T]):
        return "dx = grad * y;"

    x = torch.tensor([0.5, 2.0], requires_grad=True)
    for backward in (exp_gradient, exp_gradient.torch_op("training::exp_gradient")):
        assert_close(torch.autograd.grad(exp.torch_op("training::exp", backward=backward)(x).sum(), x)[0], x.exp())
    (out := cube.torch_op("training::cube", backward=cube_gradient)(x)).sum().backward()  # whose `out` is its own
    assert_close((out, x.grad), (x**3, 3 * x**2))
    with pytest.raises(TypeError, match=r"exp\(\): backward takes 'out' by keyword only, so it must name an output: y"):
        exp.torch_op("training::exp", backward=lambda grad, x, *, out: grad * out)


def test_an_unused_output_has_zeros_or_none_for_a_gradient():
    seen, x = [], torch.ones(2, 3, requires_grad=True)
    for options in ({}, {"materialize_grads": False}):
        op = normalize.torch_op("training::normalize", backward=lambda _, unused, x: seen.append(unused), **options)
        op(x)[0].sum().backward()
    assert seen[0].tolist() == [0, 0] and seen[1] is None


@pytest.mark.parametrize("write", [square_into, lambda x, out: accumulate(out, x), reverse_into])
def test_a_gradient_that_reaches_what_was_written_in_place_raises(run, write):
    def loss(x, whole):
        write(x, whole[:1])
        return (whole + x).sum()

    with pytest.raises(RuntimeError, match=r"a gradient reached a tensor that \w+\(\) wrote|has no gradient"):
        run(lambda x: loss(x, torch.zeros(2)))(torch.tensor([3.0], requires_grad=True)).backward()


def test_what_was_written_in_place_may_be_written_again_and_left_out_of_the_loss(run):
    def loss(x):
        total = torch.zeros(1)
        accumulate(total, x)
        accumulate(total, x)
        return (x * total.detach()).sum()

    x = torch.tensor([3.0], requires_grad=True)
    run(loss)(x).backward()
    assert x.grad == 6


def test_a_tangent_is_not_dropped_by_a_write_in_place():
    x = torch.ones(2)
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="jvp"):
        square_into(forward_ad.make_dual(x, x), torch.empty(2))


def test_a_second_derivative_is_right_or_raises():
    def second_derivative(backward):
        op, x = cube.torch_op("training::cube", backward=backward), torch.tensor(2.0, requires_grad=True)
        (first,) = torch.autograd.grad(op(x) + x * x, x, create_graph=True)
        assert first == 16
        return torch.autograd.grad(first, x)[0]

    def once_more(outer, grad, x):
        return 3 * x * x * outer, 6 * x * grad * outer

    assert second_derivative(cube_gradient.torch_op("training::cube_gradient", backward=once_more)) == 14
    with pytest.raises(RuntimeError, match=r"cube_gradient\(\): training::cube_gradient has no gradient"):
        second_derivative(cube_gradient.torch_op("training::cube_gradient"))
    with pytest.raises(RuntimeError, match=r"a gradient reached a tensor that cube_gradient\(\) wrote"):
        second_derivative(cube_gradient)


F16, BF16, F32, F64 = torch.float16, torch.bfloat16, torch.float32, torch.float64


@pytest.mark.parametrize(
    ("policy", "given", "expected"),
    [
        ("lower", (F32, F16), BF16),
        ("lower", (F64, F64), F64),
        ("f32", (BF16, BF16), F32),
        ("widest", (BF16, F32), F32),
        ("widest", (BF16, BF16), BF16),
        ("widest", (F32, F64), F64),
    ],
)
def test_autocast_converts_the_floating_arrays_whose_type_is_a_variable(run, policy, given, expected):
    def backward(grad, x, count, fixed, y):
        assert (x.dtype, count.dtype, fixed.dtype, y.dtype) == (expected, torch.int32, F32, expected)
        return grad * 6, None, None, grad

    op = weigh.torch_op("training::weigh", backward=backward, autocast=policy)
    x, y = (torch.ones(2, dtype=dtype, requires_grad=True) for dtype in given)
    with torch.autocast("cpu", BF16):
        out = run(lambda x, y: op(x, torch.tensor(2, dtype=torch.int32), torch.tensor(3.0), y=y))(x, y)
    out.sum().backward()
    assert_close((out, x.grad, y.grad), (torch.full((2,), 7, dtype=expected), 6 * x, y))


def test_autocast_does_nothing_unless_it_is_on_and_asked_for():
    x = torch.ones(2)
    assert cube.torch_op("training::cube", autocast="lower")(x).dtype == F32
    with torch.autocast("cpu", F16):
        assert torch.ops.training.cube(x).dtype == F16
        assert cube.torch_op("training::cube")(x).dtype == F32


def test_an_autocast_that_cannot_work_is_refused():
    @elementwise
    def count(total: InOut[i32], x: In[f32]):
        return "total += x > 0;"

    with pytest.raises(ValueError, match=r"cube\(\): autocast is 'half', but must be one of lower, f32, widest"):
        cube.torch_op("training::refused", autocast="half")
    with pytest.raises(TypeError, match=r"accumulate\(\): total is written in place, so autocast cannot convert it"):
        kernels.accumulate.torch_op("training::refused", autocast="lower")
    with pytest.raises(TypeError, match=r"count\(\) has no input whose dtype is a type variable"):
        count.torch_op("training::refused", autocast="f32")
    assert not hasattr(torch.ops.training, "refused")
