"""One kernel on 2 x 2 torch tensors, as a torch_op, beside torch's own operator and a hand-written custom_op"""

import importlib.util
from collections.abc import Iterator
from typing import Any

from cubepack import NEW, In, Out, Scalar, elementwise
from cubepack.symbols import T

from ..results import Figure, Note, faster, within
from ..session import Session
from ..timing import Case, time_on_host

OURS, BY_HAND, BARE = "cubepack torch_op", "the kernel in a custom_op", "cubepack kernel, called bare"
BUILT_IN, DISPATCHED = "torch.ops.aten.add.Tensor", "cubepack torch_op, called through the dispatcher"
RECORDED = ", recorded by autograd"
TARGETS = [
    within(OURS, 1.2, of=BUILT_IN),
    within(OURS + RECORDED, 2.5, of=BUILT_IN + RECORDED),
    faster(OURS, 2, than=BY_HAND),
    faster(OURS + RECORDED, 2, than=BY_HAND + RECORDED),
]


@elementwise
def axpy(a: Scalar[T], x: In[T], y: In[T], out: Out[T] = NEW) -> str:
    return "out = a * x + y;"


def run(session: Session) -> Iterator[Figure | Note]:
    if importlib.util.find_spec("torch") is None:
        yield Note("torch is not installed")
        return
    import torch

    @torch.library.custom_op("benches::by_hand", mutates_args=())
    def by_hand(a: float, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        out = torch.empty_like(x)
        axpy(a, x, y, out)
        return out

    def save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.a = inputs[0]
        ctx.save_for_backward(*inputs[1:])  # as ours must, and as most gradients need

    by_hand.register_autograd(lambda ctx, grad: (None, ctx.a * grad, grad), setup_context=save)
    ours = axpy.torch_op("benches::axpy", backward=lambda grad, a, x, y: (a * grad, grad))

    x, y, tracked = torch.rand(2, 2), torch.rand(2, 2), torch.rand(2, 2, requires_grad=True)
    contenders = [
        (OURS, "op(2.0, x, y)", ours),
        (BUILT_IN, "op(x, y)", torch.ops.aten.add.Tensor),
        (DISPATCHED, "op(2.0, x, y)", torch.ops.benches.axpy),
        (BY_HAND, "op(2.0, x, y)", by_hand),
    ]
    cases = [
        Case(name + suffix, statement, {"op": op, "x": first, "y": y})
        for suffix, first in [("", x), (RECORDED, tracked)]
        for name, statement, op in contenders
    ]
    yield from time_on_host(session, [*cases, Case(BARE, "op(2.0, x, y)", {"op": axpy, "x": x, "y": y})])
    torch.testing.assert_close([ours(2.0, x, y), by_hand(2.0, x, y)], [2 * x + y] * 2)
