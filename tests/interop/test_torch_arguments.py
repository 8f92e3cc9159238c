"""An operator's arguments reach its kernel exactly, whether or not torch's dispatcher carries them."""

import math
import sys
import warnings

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

from cubepack import NEW, BackendError, Const, In, Out, Scalar, elementwise, f32, i64, u64
from cubepack.symbols import T

from . import operator_kernels as kernels


@elementwise
def signs(x: In[T], a: Scalar[T] = 0.0, b: Scalar[f32] = 0, c: Const[float] = -0.0, out: Out[T] = NEW):
    return "out = 4 * signbit(a) + 2 * signbit(b) + signbit(c);"


@elementwise
def seeded(x: In[i64], seed: Scalar[u64] = 1, offset: int = 0, out: Out[i64] = NEW):
    return "out = seed + offset;"


signs_op, seeded_op = signs.torch_op("arguments::signs"), seeded.torch_op("arguments::seeded")
axpy = kernels.axpy.torch_op("arguments::axpy", backward=lambda grad, a, x, y: (a * grad, grad), autocast="f32")
scale, clip = kernels.scale.torch_op("arguments::scale"), kernels.clip.torch_op("arguments::clip")
dot, accumulate = kernels.dot.torch_op("arguments::dot"), kernels.accumulate.torch_op("arguments::accumulate")


def through_the_dispatcher(op):
    return op.overloadpacket


def compiled(op):
    torch.compiler.reset()
    return torch.compile(lambda *args: op(*args), backend="aot_eager", fullgraph=True)


ROUTES = {"direct": lambda op: op, "dispatched": through_the_dispatcher, "compiled": compiled}


@pytest.mark.parametrize("route", ROUTES)
def test_a_zero_keeps_its_sign_whatever_the_default(route):
    for numbers, expected in [((), 1), ((-0.0,), 5), ((0.0, -0.0), 3), ((0.0, 0.0, 0.0), 0)]:
        assert ROUTES[route](signs_op)(torch.ones(1), *numbers) == expected


@pytest.mark.parametrize("route", ROUTES)
def test_integers_are_exact_up_to_their_limits(route):
    op, x = ROUTES[route](seeded_op), torch.zeros(1, dtype=torch.int64)
    assert op(x, 2**63 - 1, -(2**53) - 1).item() == 2**63 - 2**53 - 2
    if route != "direct" and torch.__version__ < "2.9":
        pytest.skip("this torch's dispatcher has no unsigned integers")
    for seed in (2**63, 2**63 + 1, 2**64 - 1):
        assert op(x, seed).item() == seed - 2**64


def test_a_seed_may_be_any_kind_of_integer_that_fits():
    x = torch.zeros(1, dtype=torch.int64)
    for seed, expected in [(np.int64(3), 3), (torch.tensor(4), 4), (np.uint64(2**64 - 1), -1)]:
        assert seeded_op(x, seed=seed).item() == expected
    with pytest.raises(OverflowError, match=r"seeded\(\): seed"):
        seeded_op(x, -1)
    with pytest.raises(TypeError, match=r"seeded\(\): seed"):
        seeded_op(x, 1.5)


def outcome(op, args, kwargs):
    try:
        result = op(*args, **kwargs)
    except (RuntimeError, TypeError, ValueError, OverflowError, IndexError, NotImplementedError):
        return "refused"
    return result.dtype, result.device, result.shape, None if result.is_meta else str(result.tolist())


def test_passing_the_dispatcher_by_changes_no_outcome():
    x = torch.arange(6.0).reshape(2, 3)
    tensors = [
        x,
        x.flip(0).T.contiguous().T,
        x[:0],
        torch.nn.Parameter(x),
        torch._neg_view(x),
        x.to("meta"),
        x.to_sparse(),
    ]
    tensors += [(x * 1j).conj(), torch._efficientzerotensor(2, 3), x.numpy(), 1.0, None]
    numbers = [2, 2.5, True, 1j, 2**62, -(2**63), 2**64, math.inf, np.float64(2), np.int64(1), torch.tensor(1), None]
    numbers += ["LOW", [1], (0, 1), [], [True], [0.5]]
    calls = [(axpy, (2.0, each, each), {}) for each in tensors] + [(scale, (x, x[0], each), {}) for each in tensors]
    for each in numbers:
        calls += [(axpy, (each, x, x), {}), (scale, (x, x[0]), {"by": each}), (signs_op, (x, 1, 1, each), {})]
        calls += [(clip, (x,), {name: each}) for name in ("limit", "SIDE")]
        calls += [(dot, (x, x), {name: each}) for name in ("axis", "keepdims")]
    calls += [
        (clip, (x, 1.0), {}),
        (clip, (x,), {"x": x}),
        (clip, (x,), {"out": x}),
        (clip, (), {}),
        (clip, (), {"x": x}),
    ]
    for op, args, kwargs in calls:
        assert outcome(op, args, kwargs) == outcome(through_the_dispatcher(op), args, kwargs), (op, args, kwargs)


def test_whatever_watches_torchs_operators_sees_ours():
    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **kwargs or {})

    x, seen = torch.ones(2), []
    with Watch():
        axpy(2.0, x, x)
    assert seen == [axpy]
    with torch.autograd.profiler.profile() as profile:
        axpy(2.0, x, x)
    assert "arguments::axpy" in [event.name for event in profile.function_events]
    for pre_dispatch in (False, True):
        assert make_fx(lambda x: axpy(2.0, x, x), pre_dispatch=pre_dispatch)(x)(2 * x).tolist() == [6, 6]
    with warnings.catch_warnings(action="ignore"):  # it is deprecated
        assert torch.jit.trace(lambda x: axpy(2.0, x, x), x)(2 * x).tolist() == [6, 6]
    assert torch.func.functionalize(lambda x: axpy(2.0, x, x))(x).tolist() == [3, 3]


def test_what_is_registered_for_it_with_torchs_own_functions_is_used():
    op, x = kernels.add_index.torch_op("arguments::extended", backward=lambda grad, x: grad), torch.ones(2)
    assert op(x).tolist() == [1, 2]
    with torch.library._scoped_library("arguments", "FRAGMENT") as library:
        torch.library.register_kernel(op, "cpu", lambda x: x + 10, lib=library)
        assert op(x).tolist() == [11, 11]
    with torch.library._scoped_library("arguments", "FRAGMENT") as library:
        torch.library.register_autograd(op, lambda context, grad: 5 * grad, lib=library)
        assert torch.autograd.grad(op(x.requires_grad_()).sum(), x)[0].tolist() == [5, 5]


@pytest.mark.parametrize("route", ["direct", "dispatched"])
def test_a_warm_call_runs_no_python_of_ours(route):
    x, ours = torch.ones(2, 3), []
    gain, total, ops = x[0], x.clone(), [ROUTES[route](op) for op in (axpy, scale, clip, dot, accumulate)]

    def calls():
        ops[0](2.0, x, x), ops[1](x, gain, by=2), ops[2](x, SIDE="LOW"), ops[3](x, x, axis=[1]), ops[4](total, x)
        with torch.autocast("cpu"):
            ops[0](2.0, x.bfloat16(), x)

    calls()
    sys.setprofile(lambda frame, event, _: event == "call" and ours.append(frame.f_globals["__name__"]))
    try:
        calls()
    finally:
        sys.setprofile(None)
    assert ours and [name for name in ours if name.startswith("cubepack")] == []


def test_a_result_is_an_ordinary_tensor():
    out = axpy(2.0, torch.ones(2), torch.ones(2))
    assert out._base is None and out.resize_(1000)[:2].tolist() == [3, 3]


def test_tensors_on_two_devices_are_refused():
    real, meta = torch.ones(2), torch.ones(2, device="meta")
    with pytest.raises(ValueError, match=r"axpy\(\): y is on meta, but x is on cpu"):
        axpy(2.0, real, meta)
    with pytest.raises(ValueError, match=r"accumulate\(\): x is on meta, but total is on cpu"):
        accumulate(real, meta)
    with FakeTensorMode(), pytest.raises(ValueError, match=r"axpy\(\): y is on cpu, but x is on cuda:0"):
        axpy(2.0, torch.empty(2, device="cuda"), torch.empty(()))


def test_a_torch_that_is_too_old_is_named(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.7.1+cu126")
    with pytest.raises(BackendError, match=r"axpy\(\): torch_op needs torch 2.8 or later, but this is 2.7.1\+cu126"):
        kernels.axpy.torch_op("arguments::refused")
    monkeypatch.setattr(torch, "__version__", "2.8.0a0+5228986c39.nv25.06")
    assert kernels.axpy.torch_op("arguments::new_enough") is torch.ops.arguments.new_enough.default
