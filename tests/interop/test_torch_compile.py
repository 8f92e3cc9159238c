"""`k.torch_op` under `torch.compile`: its caches, its graph breaks, and what Inductor assumes."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch._dynamo.convert_frame import input_codes

from cubepack import NEW, In, InOut, Kernel, Out, RawKernel, f32, i64, kernel
from cubepack.symbols import N

from ..programs import ROOT
from . import operator_kernels as kernels

# Its graphs hold only operators, so Inductor has no C++ to compile.
EDITED = """
import sys
import torch
from torch._dynamo.utils import counters
from cubepack import NEW, In, Out, Scalar, elementwise, f32, f64

@elementwise
def scale(x: In[f32], by: Scalar[f32], out: Out[f32] = NEW):
    return "out = by * x;"

def backward(grad, x):
    return scale_op(grad, by)  # its code is the same each time

torch._inductor.config.cpp.vec_isa_ok = False
scale_op, x = scale.torch_op("edited::scale"), torch.ones(1, requires_grad=True)
with_gradient = torch.compile(lambda x: torch.ops.edited.times(x))
as_bytes = torch.compile(lambda x: torch.ops.edited.convert(x).view(torch.uint8))
for edit in sys.argv[1:]:
    by, result = eval(edit)

    @elementwise
    def times(x: In[f32], out: Out[f32] = NEW):
        return f"out = {by} * x;"

    @elementwise
    def convert(x: In[f32], out: Out[result] = NEW):
        return "out = x;"

    times.torch_op("edited::times", backward=backward), convert.torch_op("edited::convert")
    print(len(as_bytes(x.detach())), int(y := with_gradient(x)), int(torch.autograd.grad(y, x)[0]), end="; ")
print(counters["inductor"]["fxgraph_cache_hit"] > 0)
"""


def test_an_edited_operator_is_traced_again_in_this_process_and_the_next(tmp_path):
    def after(*edits):
        environment = {**os.environ, "TORCHINDUCTOR_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", EDITED, *edits], env=environment, text=True).strip()

    assert after("2, f32", "3, f32").startswith("4 2 2; 4 3 3;")
    assert after("5, f64", "2, f32") == "8 5 5; 4 2 2; True"  # Inductor's own cache still serves


@pytest.mark.parametrize("access", [InOut, Out])
def test_inductor_may_drop_a_clone(access):
    update = "z(i) += y(N - 1 - i);" if access is InOut else "z(i) = y(i) + y(N - 1 - i);"
    op = Kernel("mirror", {"y": In[f32, N], "z": access[f32, N]}, update, over="z").torch_op(
        f"compiled::mirror_{access.__name__}"
    )

    def mirrored(x):
        y = torch.cumsum(x, 0)
        op(y, z := y.clone())
        return z

    assert torch.compile(mirrored, fullgraph=True)(torch.ones(8)).tolist() == [9] * 8


def test_compiled_autograd_traces_backward():
    op = kernels.axpy.torch_op("compiled::axpy", backward=lambda grad, a, x, y: (a * grad, grad))
    loss = op(2.0, x := torch.ones(2, requires_grad=True), x).sum()
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager", fullgraph=True)):
        loss.backward()
    assert x.grad.tolist() == [3, 3]


def test_an_input_is_read_as_it_was_before_the_call_and_copied_only_for_that():
    @kernel(over="z")
    def shift(y: In[f32, N], z: Out[f32, N], where: Out[i64, N] = NEW):
        return "z(i) = y(i); where(i) = (long long)y.data();"

    op, x = shift.torch_op("compiled::shift"), torch.arange(6.0)
    assert op(x[:3], x[1:4])[0] != x.data_ptr() and x.tolist() == [0, 0, 1, 2, 4, 5]
    assert op(x[::2], x[1::2])[0] == x.data_ptr() and x.tolist() == [0, 0, 1, 1, 4, 4]


def through_a_raw_kernel(_):
    raw = RawKernel('extern "C" __global__ void triple(float* x) { x[threadIdx.x] *= 3; }', "triple")
    return lambda a, x, y: raw((1,), (2,), (x,)) or x


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda fresh: fresh.torch_op("compiled::first"), id="operator"),
        pytest.param(lambda fresh: fresh.torch_op("compiled::first").overloadpacket, id="through the dispatcher"),
        pytest.param(lambda fresh: fresh, id="bare"),
        pytest.param(lambda fresh: fresh.autotune({"block": (32, 64)}), id="tuned"),
        pytest.param(through_a_raw_kernel, id="raw"),
    ],
)
def test_dynamo_does_not_trace_a_first_call(make):
    op = make(pickle.loads(pickle.dumps(kernels.axpy)))

    def looped(x):
        for _ in range(2):
            print("a graph break")
            x = op(2.0, x, x)
        return x

    torch.compiler.reset()
    assert torch.compile(looped, backend="eager")(torch.ones(2)).tolist() == [9, 9]
    traced = {Path(code().co_filename) for code in input_codes.seen}
    assert Path(__file__) in traced and not any(path.is_relative_to(ROOT / "cubepack") for path in traced)
