"""`k.torch_op`."""

import itertools
import math
import pickle

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from cubepack import NEW, In, Kernel, Out, Scalar, elementwise, f32
from cubepack.symbols import T

from . import operator_kernels as kernels


def scale_gradients(grad, x, gain, bias, by):
    rows = grad.reshape(-1, gain.shape[0])
    return scale(grad, gain, by=by), by * (rows * x.reshape(rows.shape)).sum(0), rows.sum(0)


def tally_gradient(sums, hits, total, x, bins):
    return sums[torch.arange(x.shape[0], device=x.device) % bins] + total


def dot_gradients(grad, x, y, axis, keepdims):
    x, y = torch.broadcast_tensors(x, y)
    for at in () if axis is None or keepdims else sorted(each % x.ndim for each in axis):
        grad = grad.unsqueeze(at)
    return grad * y, grad * x


axpy = kernels.axpy.torch_op("tests::axpy", backward=lambda grad, a, x, y: (a * grad, grad))
scale = kernels.scale.torch_op("tests::scale", backward=scale_gradients)
accumulate = kernels.accumulate.torch_op("tests::accumulate")
flip_and_sign = kernels.flip_and_sign.torch_op("tests::flip_and_sign")
reverse_into = kernels.reverse_into.torch_op("tests::reverse_into")
clip = kernels.clip.torch_op("tests::clip")
tally = kernels.tally.torch_op("tests::tally", backward=tally_gradient)
shifted = kernels.shifted.torch_op("tests::shifted", backward=lambda grad, x, by: (grad, grad))
dot = kernels.dot.torch_op("tests::dot", backward=dot_gradients)
running_sum = kernels.running_sum.torch_op("tests::running_sum")

needs_gpu = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no GPU")]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def random(request):
    torch.manual_seed(0)
    return lambda *shape, dtype=torch.float64, grad=False: torch.randn(
        shape, dtype=dtype, device=request.param, requires_grad=grad
    )


def test_the_schema_comes_from_the_signature():
    assert [str(op._schema).removeprefix("tests::") for op in (axpy, scale, accumulate, flip_and_sign, clip)] == [
        "axpy(Scalar a, Tensor x, Tensor y) -> Tensor",
        "scale(Tensor x, Tensor gain, Tensor? bias=None, SymInt by=1) -> Tensor",
        "accumulate(Tensor(a0!) total, Tensor x) -> ()",
        "flip_and_sign(Tensor x) -> (Tensor, Tensor)",
        'clip(Tensor x, *, float? limit=None, str SIDE="HIGH") -> Tensor',
    ]
    assert str(dot._schema) == "tests::dot(Tensor x, Tensor y, *, int[1]? axis=None, bool keepdims=False) -> Tensor"


def test_arguments_reach_the_kernel_by_position_by_name_and_by_default(random):
    x, gain, bias = random(2, 3, 4), random(4), random(4)
    assert_close(scale(x, gain), x * gain)
    assert_close(scale(x, gain, bias), x * gain + bias)
    assert_close(torch.ops.tests.scale(x, by=3, gain=gain), 3 * x * gain)
    x = x.float()
    assert_close(clip(x), x)
    assert_close(clip(x, limit=0.25), x.clamp(max=0.25))
    assert_close(clip(x, limit=0.25, SIDE="LOW"), x.clamp(min=0.25))
    with pytest.raises(ValueError, match=r"clip\(\): SIDE is 'low', but must be one of LOW, HIGH"):
        clip(x, SIDE="low")


def test_it_writes_in_place_and_returns_the_rest(random):
    x, y = random(5), random(5)
    before = y.clone()
    assert_close(reverse_into(x, y), before)
    assert_close(y, x.flip(0))
    assert y._version > 0


CASES = {
    "broadcast": (axpy, lambda random: (2.0, random(3, 1, grad=True), random(4, grad=True))),
    "optional": (scale, lambda random: (random(2, 3, 4, grad=True), random(4, grad=True), None, 3)),
    "in place": (accumulate, lambda random: (random(3, 4), random(4))),
    "in place, with an output": (reverse_into, lambda random: (random(5), random(5))),
    "Fortran order": (flip_and_sign, lambda random: (random(4, 3).T,)),
    "respelled": (clip, lambda random: (random(4, dtype=torch.float32),)),
    "ZEROS": (tally, lambda random: (random(7, dtype=torch.float32, grad=True), 3)),
    "NEW_LIKE": (shifted, lambda random: (random(2, 3, 4).permute(1, 2, 0), random(2, grad=True))),
    "reduction to rank 0": (dot, lambda random: (random(3, 4, grad=True), random(4))),
    "reduction in place": (running_sum, lambda random: (random(3, 4), random())),
}


@pytest.mark.parametrize("case", CASES)
def test_opcheck(random, case):
    op, arguments = CASES[case]
    assert set(torch.library.opcheck(op, arguments(random)).values()) == {"SUCCESS"}


def test_a_reduction_takes_axis_and_keepdims(random):
    x, y = random(2, 3, 4, grad=True), random(4, grad=True)
    for axis, keepdims in itertools.product([None, -1, (1, 2)], [False, True]):
        ours, expected = dot(x, y, axis=axis, keepdims=keepdims), (x * y).sum(axis, keepdims)
        assert_close(ours, expected)
        assert_close(*(torch.autograd.grad(each.square().sum(), (x, y)) for each in (ours, expected)))
        assert dot(x.to("meta"), y.to("meta"), axis=axis, keepdims=keepdims).shape == expected.shape
    assert set(torch.library.opcheck(dot, (x, y), {"axis": 2, "keepdims": True}).values()) == {"SUCCESS"}
    along = torch.compile(lambda x, axis: dot(x, x, axis=[axis]), backend="eager", fullgraph=True, dynamic=True)
    for axis in (2, -1):
        assert_close(along(x, axis), x.square().sum(axis))
    long = random(kernels.SPLIT)
    assert_close(dot(long, long), long @ long)
    for each in (y, y.to("meta")):
        with pytest.raises(IndexError, match=r"dot\(\): axis 1 is out of bounds"):
            dot(each, each, axis=1)
        with pytest.raises(ValueError, match=r"dot\(\): axis is \(0, -1\), which names an axis twice"):
            dot(each, each, axis=(0, -1))


def test_the_fake_has_the_strides_of_new_like(random):
    whole = random(2, 3, 4)
    views = [whole, whole[:, :1], whole[:, :0], whole[..., ::2], whole[:, :1].expand(2, 3, 4), whole[0].expand(2, 3, 4)]
    for view, order, by in itertools.product(views, itertools.permutations(range(3)), [random(), random(1, 1, 1, 1)]):
        x = view.permute(order)
        stand_in = torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="meta")
        assert shifted(stand_in, by.to("meta")).stride() == shifted(x, by).stride()
    with torch.no_grad():
        out = shifted(whole.mT, whole.mT)
    assert out.mT.is_contiguous() and out.mul_(random(grad=True)).requires_grad  # which a view would refuse


def test_zeros_new_like_and_reductions_compile_once_for_all_sizes(random):
    def pooled(x):
        y = shifted(x.T, x[:, 0])
        assert y.stride(0) == 1
        sums, hits, total = tally(dot(y, y, axis=1).float(), x.shape[0])
        return sums.square().sum() + total + hits.sum() + dot(x, x)

    def plain(x):
        rows = (x.T + x[:, 0]).square().sum(1).float()
        sums = torch.stack([rows[at :: len(x)].sum() for at in range(len(x))])
        return sums.square().sum() + rows.sum() + 1 + x.square().sum()

    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(pooled, backend=counter, fullgraph=True, dynamic=True)
    for shape in [(3, 5), (7, 4), (2, 33)]:
        x = random(*shape, grad=True)
        ours, expected = ((value := function(x), torch.autograd.grad(value, x)) for function in (compiled, plain))
        assert_close(ours, expected, rtol=1e-5, atol=1e-3)
    assert counter.frame_count == 1


def test_gradcheck(random):
    x, gain, bias = random(2, 2, 3, grad=True), random(3, grad=True), random(3, grad=True)
    for op, arguments in [(scale, (x, gain)), (scale, (x, gain, bias, 2)), (axpy, (1.5, x, bias))]:
        assert torch.autograd.gradcheck(op, arguments)
    assert torch.autograd.gradgradcheck(scale, (x, gain, bias, 2))


def test_backward_gets_every_argument_and_the_result_may_be_written_to(random):
    def backward(grad, x, limit, side):
        seen.append((limit, side))
        return grad * (x < limit)

    op, x, seen = kernels.clip.torch_op("tests::clip_with_gradient", backward=backward), random(9, grad=True), []
    (op(x=x.float()) + op(x.float(), limit=0.0)).sum().backward()
    assert sorted(seen) == [(0.0, "HIGH"), (math.inf, "HIGH")]
    assert_close(x.grad, 1 + (x < 0).double())
    op = kernels.flip_and_sign.torch_op("tests::flip_with_gradient", backward=lambda flipped, signs, x: flipped.T)
    x = random(4, 3, grad=True)
    op(x.T)[0].mul_(3).sum().backward()
    assert_close(x.grad, torch.full_like(x, 3))


def test_vmap_then_backward(random):
    x, y = random(2, 3, grad=True), random(3)
    torch.vmap(lambda row: axpy(2.0, row, y))(x).sum().backward()
    assert_close(x.grad, torch.full_like(x, 2))


def model(x, gain, total):
    y = axpy(0.5, scale(x, gain, by=x.shape[0]), gain)
    accumulate(total, y.detach())
    return y.square().sum()


def plain_model(x, gain, total):
    y = 0.5 * x.shape[0] * x * gain + gain
    total += y.detach()
    return y.square().sum()


def test_it_compiles_once_for_all_sizes(random):
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(model, backend=counter, fullgraph=True, dynamic=True)
    for rows, width in [(3, 5), (7, 4), (2, 33)]:
        x, gain, totals = random(rows, width, grad=True), random(width, grad=True), random(2, rows, width) * 0
        ours, expected = compiled(x, gain, total := totals[0].clone()), plain_model(x, gain, totals[1])
        assert_close((ours, total), (expected, totals[1]))
        assert_close(torch.autograd.grad(ours, (x, gain)), torch.autograd.grad(expected, (x, gain)))
    assert counter.frame_count == 1


def test_it_exports_with_dynamic_sizes(random):
    class Model(torch.nn.Module):
        def forward(self, x, gain):
            return axpy(0.5, scale(x, gain), gain)

    rows, width = torch.export.dims("rows", "width")
    program = torch.export.export(
        Model(), (random(3, 5), random(5)), dynamic_shapes=({0: rows, 1: width}, {0: width})
    ).run_decompositions({})
    assert [node.target for node in program.graph.nodes if node.op == "call_function"] == [scale, axpy]
    x, gain = random(6, 9), random(9)
    assert_close(program.module()(x, gain), 0.5 * x * gain + gain)


@torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True)
def test_a_size_that_depends_on_data_is_traced(random):
    def positives(x):
        found = x[x > 0]
        rows = shifted(found[:, None].repeat(1, 2).T, found)
        assert rows.stride(0) == 1
        return axpy(2.0, found, found), dot(rows, rows, axis=0)

    x = random(9)
    assert_close(torch.compile(positives, backend="eager", fullgraph=True)(x), (3 * x[x > 0], 8 * x[x > 0] ** 2))


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_the_fake_refuses_what_the_kernel_does(device):
    x = torch.ones(2, 3, device=device)
    with pytest.raises(ValueError, match=r"scale\(\): gain.shape\[0\] is 2, but H is 3 from x.shape\[1\]"):
        scale(x, x[:, 0])
    with pytest.raises(ValueError, match=r"scale\(\): gain has rank 2"):
        scale(x, x)
    with pytest.raises(TypeError, match=r"axpy\(\): y has dtype f64, but T is f32 from x"):
        axpy(1, x, x.double())
    with pytest.raises(ValueError, match=r"axpy\(\): y has shape \(3, 2\), which does not broadcast"):
        axpy(1, x, x.T)
    assert axpy(1, x[:1], x[:0, :1]).shape == (0, 3)


def test_the_fake_needs_no_gpu():
    with FakeTensorMode():
        flipped, signs = flip_and_sign(torch.empty(3, 4, dtype=torch.bfloat16, device="cuda"))
    assert (flipped.shape, flipped.stride(), flipped.dtype, flipped.is_cuda) == ((4, 3), (1, 4), torch.bfloat16, True)
    assert (signs.shape, signs.dtype) == ((3, 1), torch.int32)


def test_what_lies_below_autograd_is_not_passed_over(random):
    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **kwargs or {})

    x, tracked, seen = random(3), random(3, grad=True), []
    with Watch():
        axpy(2.0, x, x), axpy(2.0, tracked, x)
    assert seen == [axpy, axpy]
    assert_close(axpy(2.0, torch._neg_view(x), x), -x)
    with torch.inference_mode():
        assert_close(axpy(2.0, x + 0, x + 0), 3 * x)
    assert_close(torch.vmap(lambda row: axpy(2.0, row, x))(torch.stack([x, 2 * x])), torch.stack([3 * x, 5 * x]))


def test_a_gradient_is_never_silently_wrong(random):
    x, y = random(3, grad=True), random(3)
    with pytest.raises(RuntimeError, match=r"reverse_into\(\): tests::reverse_into has no gradient; .* backward="):
        reverse_into(x, y).sum().backward()
    with pytest.raises(ValueError, match=r"accumulate\(\): total requires grad, and is written in place"):
        accumulate(x, y)
    out = scale(x, y)
    accumulate(y, y.clone())
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="jvp"):
        axpy(2.0, forward_ad.make_dual(y, y), y)
    with pytest.raises(RuntimeError, match=r"axpy\(\): torch.func cannot differentiate it"):
        torch.func.grad(lambda x: axpy(2.0, x, y).sum())(y)
    short = kernels.axpy.torch_op("tests::short", backward=lambda grad, a, x, y: grad)
    with pytest.raises(TypeError, match=r"axpy\(\): backward returned 1 gradients, but .* each of x, y"):
        short(2.0, x, y).sum().backward()
    with_ctx = kernels.axpy.torch_op("tests::with_ctx", backward=lambda ctx, grad: (grad, grad))
    with pytest.raises(TypeError, match=r"axpy\(\): backward is called with \(grad_out, a, x, y\), .* \(ctx, grad\)"):
        with_ctx(2.0, x, y).sum().backward()


@pytest.mark.parametrize(("kernel", "message"), kernels.REFUSED)
def test_what_no_operator_can_take_is_refused(kernel, message):
    with pytest.raises(TypeError, match=message):
        kernel.torch_op("tests::refused")


def test_bad_definitions_register_nothing():
    @elementwise
    def shift(x: In[f32], by: In[f32] = 1.0, out: Out[f32] = NEW):
        return "out = x + by;"

    with pytest.raises(TypeError, match=r"shift\(\): by defaults to 1.0, but to torch it is a tensor"):
        shift.torch_op("tests::refused")
    with pytest.raises(TypeError, match=r"fill\(\) needs an array argument"):
        Kernel("fill", {"out": Out[f32] | None}, "", grid=1).torch_op("tests::refused")
    with pytest.raises(TypeError, match=r"accumulate\(\): total is written in place, so there can be no backward"):
        kernels.accumulate.torch_op("tests::refused", backward=print)
    with pytest.raises(TypeError, match="backward must be a function, not int"):
        kernels.axpy.torch_op("tests::refused", backward=1)
    assert not hasattr(torch.ops.tests, "refused")
    with pytest.raises(ValueError, match="is written 'library::operator', not 'axpy'"):
        kernels.axpy.torch_op("axpy")
    with pytest.raises(ValueError, match="torch already has an operator aten::add"):
        kernels.axpy.torch_op("aten::add")
    with pytest.raises(ValueError, match=r"clip\(\): tests::axpy is already axpy\(Scalar a"):
        kernels.clip.torch_op("tests::axpy")


def test_defining_it_again_replaces_the_kernel():
    @elementwise
    def axpy(a: Scalar[T], x: In[T], y: In[T], out: Out[T] = NEW):
        return "out = a * x - y;"

    x = torch.ones(2, dtype=torch.float64)
    assert pickle.loads(pickle.dumps(kernels.axpy)).torch_op("tests::again")(2, x, x).tolist() == [3, 3]
    assert axpy.torch_op("tests::again")(2, x, x).tolist() == [1, 1]


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no GPU")
def test_it_is_captured_in_torchs_graphs():
    x = torch.ones(4, dtype=torch.float64, device="cuda")
    axpy(2.0, x, x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        out = axpy(2.0, x, x)
    x.fill_(5)
    graph.replay()
    assert out.tolist() == [15] * 4
