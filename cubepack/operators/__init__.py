"""A kernel as an operator of torch or of JAX. These are methods of `Kernel`, and import their library when called."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..lazy_imports import importing

if TYPE_CHECKING:
    from ..kernels.kernel import Kernel


def torch_op(self: "Kernel", name: str, *, backward: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """Registers this kernel as a torch operator, which autograd, `torch.compile` and `torch.export` understand.

    It takes the kernel's arguments without the outputs that have a default, and returns those. `backward` gets a
    gradient for each output and then every argument, and returns a gradient for each array argument.

        square = squares.torch_op("mylib::square", backward=lambda grad, x: (2 * x * grad,))
        square(x).sum().backward()
    """
    import_module("torch")  # not under the lock, since it adds fork hooks
    with importing:
        from .torch_operator import define

    return define(self, name, backward)


def jax_op(self: "Kernel") -> Callable[..., Any]:
    """This kernel as a function of JAX arrays, which XLA calls directly under `jax.jit`.

    It takes the kernel's arguments without the outputs that have a default, and returns every array that the
    kernel writes. Numbers are fixed when it is traced.

        y = jax.jit(squares.jax_op())(x)
    """
    import_module("jax")
    with importing:
        from .jax_operator import JaxOperator

    return JaxOperator(self)
