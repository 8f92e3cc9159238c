"""A bare kernel under autograd and torch's tracers: an error, and never a dropped term."""

from typing import Literal

import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode

from cubepack import NEW, ZEROS, AddressType, Batch, In, InOut, KernelLauncher, Out, RawKernel, elementwise, i32, kernel
from cubepack.symbols import N, T

pytestmark = [pytest.mark.cpu, pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")]

REACHED = r"gradient reached .* square\(\) wrote.* torch_op"


@elementwise
def square(x: In[T], out: Out[T] = NEW):
    return "out = x * x;"


@kernel(over="x")
def summary(x: In[T, N], half: Out[T, N] = NEW, sign: Out[i32, N] = NEW, total: InOut[T, Literal[1]] = ZEROS):
    return "half[i] = x[i] / 2; sign[i] = x[i] > 0; atomicAdd(&total[0], x[i]);"


raw_square = RawKernel(
    'extern "C" __global__ void square(const float* x, float* out) { *out = *x * *x; }',
    "square",
)
tuned_square = square.autotune({"block": (32, 64)})


def by_launcher(x, out):
    launcher = KernelLauncher(AddressType.U32)
    launcher.register_tensor(x)
    launcher.register_tensor(out)
    launcher.launch(square.lower(x, out), 1)


WAYS = {
    "call": square,
    "bound": lambda x, out: square.bind(x, out)(),
    "batch": lambda x, out: Batch([square.bind(x, out)], repeat=2)(),
    "foreach": lambda x, out: square.foreach([torch.ones(1), x], [torch.empty(1), out]),
    "raw": lambda x, out: raw_square((1,), (1,), (x, out)),
    "bound raw": lambda x, out: raw_square.bind((1,), (1,), (x, out))(),
    "tuned": tuned_square,
    "launcher": by_launcher,
}
each_way = pytest.mark.parametrize("write", WAYS.values(), ids=WAYS)


def three():
    return torch.tensor([3.0], requires_grad=True)


def history(tensor):
    nodes, waiting = set(), [tensor.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in nodes:
            nodes.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return nodes


@each_way
def test_a_gradient_that_reaches_a_written_tensor_raises(write):
    x, out = three(), torch.empty(1)
    for _ in range(2):  # a kernel may write it again
        write(x, out)
        assert out.tolist() == [9] and out.requires_grad
        with pytest.raises(RuntimeError, match=REACHED):
            (out + x).sum().backward()
        with pytest.raises(RuntimeError, match=REACHED):
            torch.autograd.grad((out + x).sum(), x)


@each_way
def test_nothing_changes_under_no_grad_or_without_a_tracked_input(write):
    outs = torch.empty(1), torch.empty(1)
    x = three()
    with torch.no_grad():
        write(x, outs[0])
    write(x.detach(), outs[1])
    assert [(out.item(), out.requires_grad) for out in outs] == [(9, False)] * 2


def test_a_launch_bound_before_its_input_was_tracked_follows_it():
    x = torch.tensor([3.0])
    bound = square.bind(x)
    assert not bound().requires_grad
    x.requires_grad_()
    assert bound().requires_grad


def test_new_outputs_are_marked_unless_they_are_integers():
    half, sign, total = summary(three())
    assert [(each.item(), each.requires_grad) for each in (half, sign, total)] == [(1.5, True), (1, False), (3, True)]
    assert square(torch.ones(1, dtype=torch.complex64, requires_grad=True)).requires_grad


def test_gradients_that_do_not_pass_through_the_kernel_are_right():
    x, weight = three(), three()
    out = square(x)
    assert torch.autograd.grad((out * weight).sum(), [weight, out]) == (9, 3)
    (out.detach() + x).sum().backward()
    assert x.grad == 1


def test_a_write_through_a_view_marks_its_base_and_its_siblings():
    x, base = three(), torch.zeros(3)
    sibling = base[:2]
    square(x, base[1:2])
    assert base.tolist() == [0, 9, 0]
    for tensor in (base, sibling):
        with pytest.raises(RuntimeError, match=REACHED):
            (tensor + x).sum().backward()


def test_a_rewrite_from_another_input_keeps_both():
    first, second, out = three(), three(), torch.zeros(2)
    square(first, out[:1]), square(second * 1, out[1:])
    for x in (first, second):
        with pytest.raises(RuntimeError, match=REACHED):
            torch.autograd.grad((out + x).sum(), x)


def test_what_torch_made_from_a_kernels_output_may_be_written_too():
    x = three()
    later = square(x).add_(1) * 2
    square(later, later)
    assert later.item() == 400
    with pytest.raises(RuntimeError, match=REACHED):
        (later + x).sum().backward()


def test_members_of_foreach_are_marked_one_by_one():
    xs = [torch.ones(2), torch.ones(2, requires_grad=True), torch.ones(2)]
    passed = square.foreach(xs, [torch.empty(2) for _ in xs])
    for outs in (passed, square.foreach(xs)):
        assert [out.requires_grad for out in outs] == [False, True, False]


def test_repeating_a_launch_does_not_pile_up_history():
    bound = summary.bind(three() * 1)
    half, _, total = bound()
    before = history(half)
    for _ in range(3):
        bound()
    assert history(half) == history(total) == before and total.item() == 3


def test_a_second_derivative_through_a_bare_kernel_raises():
    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return square(x) * x

        @staticmethod
        def backward(context, grad):
            return 3 * grad * square(*context.saved_tensors)

    x = three()
    assert torch.autograd.grad((Cube.apply(x) + x * x).sum(), x) == (33,)
    (first,) = torch.autograd.grad((Cube.apply(x) + x * x).sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match=REACHED):
        torch.autograd.grad(first.sum(), x)


@each_way
def test_a_forward_mode_tangent_is_refused(write):
    out = torch.zeros(1)
    with forward_ad.dual_level(), torch.no_grad():
        with pytest.raises(RuntimeError, match=r"square\(\): .* tangent"):
            write(forward_ad.make_dual(torch.tensor([3.0]), torch.ones(1)), out)
        assert out.item() == 0
        write(torch.tensor([3.0]), out)
    assert out.item() == 9


def test_a_function_with_a_jvp_may_call_a_kernel():
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_forward(x)
            return square(x)

        @staticmethod
        def jvp(context, tangent):
            return 2 * context.saved_tensors[0] * tangent

    with forward_ad.dual_level():
        out = Square.apply(forward_ad.make_dual(torch.tensor([3.0]), torch.ones(1)))
        assert forward_ad.unpack_dual(out) == (9, 6)


TRACERS = {
    "torch.jit.trace": lambda function, x: torch.jit.trace(function, x),
    "make_fx": lambda function, x: make_fx(function)(x),
    "make_fx, before dispatch": lambda function, x: make_fx(function, pre_dispatch=True)(x),
}


@each_way
@pytest.mark.parametrize("tracer", TRACERS)
def test_a_tracer_that_would_leave_the_launch_out_is_refused(tracer, write):
    def function(x):
        out = torch.zeros(1)
        write(x, out)
        return out + x

    function(torch.ones(1))
    with pytest.raises(RuntimeError, match=rf"square\(\): {tracer.split(',')[0]} cannot record .* torch_op"):
        TRACERS[tracer](function, torch.ones(1))


@pytest.mark.parametrize("tracer", TRACERS)
def test_an_operator_is_traced(tracer):
    operator = square.torch_op("cubepack_tests::traced_square")
    assert TRACERS[tracer](lambda x: operator(x) + x, torch.ones(1))(torch.tensor([3.0])) == 12


def test_jit_trace_records_a_function_that_calls_a_kernel():
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return square(x)

    assert torch.jit.trace(lambda x: Square.apply(x) + x, torch.ones(1))(torch.tensor([3.0])) == 12


def test_a_mode_that_does_not_trace_lets_a_kernel_run():
    with FlopCounterMode(display=False):
        assert square(torch.tensor([3.0])) == 9


def test_a_bare_kernel_between_compiled_graphs_is_marked():
    square(torch.ones(1))
    x = three()
    out = torch.compile(lambda x: square(x * 1) + x, backend="eager")(x)
    assert out == 12
    with pytest.raises(RuntimeError, match=REACHED):
        out.sum().backward()
