"""What autograd and torch's tracers are told of a bare kernel, which neither can see into.

A tensor that is written from one that requires grad gets a history that raises if a gradient reaches it. So code
that never differentiates runs as it is, and code that does cannot lose a term in silence.
"""

import sys
from collections import deque
from collections.abc import Sequence
from importlib import import_module
from typing import Any

torch = import_module("torch")


def _forward(context: Any, kernel: str, written: int, *tensors: Any) -> tuple[Any, ...]:
    context.cubepack_kernel = kernel
    context.set_materialize_grads(False)
    context.mark_dirty(*tensors[:written])
    return tensors[:written]


def _backward(context: Any, *grads: Any) -> tuple[None, ...]:
    if any(grad is not None for grad in grads):
        raise RuntimeError(
            f"a gradient reached a tensor that {context.cubepack_kernel}() wrote, and such a write has no derivative; "
            "call an operator from torch_op with a backward=, or detach() what the kernel reads or writes"
        )
    return (None,) * len(context.needs_input_grad)


_KernelWrite: Any = type(
    "KernelWrite", (torch.autograd.Function,), {"forward": staticmethod(_forward), "backward": staticmethod(_backward)}
)


def _is_kernel_write(node: Any) -> bool:
    return hasattr(node, "cubepack_kernel")


def _whole(tensor: Any) -> Any:
    """A view takes its history from its base, and one node can record writes to several tensors but not to views."""
    return tensor if tensor._base is None else tensor._base


def mark_written(kernel: str, written: Sequence[Any], tensors: Sequence[Any]) -> bool:
    """Call it in grad mode. `tensors` are all that the kernel is given. Returns whether anything was recorded."""
    wholes = {id(whole): whole for whole in map(_whole, written) if whole.is_floating_point() or whole.is_complex()}
    sources = [tensor for tensor in tensors if tensor.requires_grad and id(_whole(tensor)) not in wholes]
    targets = [*wholes.values()]
    if not targets or not any(tensor.requires_grad for tensor in (*sources, *targets)):
        return False
    try:
        if _is_recorded(targets, sources):  # so a launch that is repeated does not pile up history
            return False
        _KernelWrite.apply(kernel, len(targets), *targets, *sources)
    except RuntimeError as error:  # torch's own rules for views and inference tensors
        error.add_note(f"{kernel}() was given a tensor that requires grad; call it under torch.no_grad()")
        raise
    return True


def _is_recorded(targets: Sequence[Any], sources: Sequence[Any]) -> bool:
    node = targets[0].grad_fn
    if not _is_kernel_write(node) or any(target.grad_fn is not node for target in targets):
        return False
    edges = node.next_functions
    leaves = {id(getattr(earlier, "variable", None)) for earlier, _ in edges}
    return all(id(each) in leaves if each.is_leaf else (each.grad_fn, each.output_nr) in edges for each in sources)


def comes_from_a_kernel(tensor: Any) -> bool:
    """Whether its history passes through a bare kernel. A kernel may write such a tensor although it requires grad."""
    waiting, seen = deque([_whole(tensor).grad_fn]), set()
    while waiting:
        if _is_kernel_write(node := waiting.popleft()):
            return True
        if node is not None and node not in seen:
            seen.add(node)
            waiting.extend(earlier for earlier, _ in node.next_functions)
    return False


def check_output(tensor: Any, label: str) -> None:
    """For one that requires grad, in grad mode."""
    if not comes_from_a_kernel(tensor):
        # A raw kernel's label ends in the parameter's type.
        advice = "declare it const if the kernel only reads it, " * ("(): args[" in label)
        raise ValueError(
            f"{label} requires grad, and autograd cannot see a kernel write to it; "
            f"{advice}call under torch.no_grad(), or wrap the kernel in a custom op"
        )


def tell_autograd(tensors: Sequence[Any], labels: Sequence[str], written: Sequence[Any]) -> bool:
    if not any(tensor.is_floating_point() or tensor.is_complex() for tensor in written):
        return False
    for tensor, label in zip(tensors, labels, strict=True):
        if torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
            raise RuntimeError(
                f"{label} has a forward-mode tangent, which a bare kernel would drop; "
                "pass its primal, or call the kernel in an autograd.Function that has a jvp"
            )
    return bool(torch.is_grad_enabled()) and mark_written(_kernel_of(labels[0]), written, tensors)


def check_untraced(label: str) -> None:
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    if proxies and proxies.get_proxy_mode():
        tracer = "make_fx"
    elif torch.jit.is_tracing() and not _in_function_forward():
        tracer = "torch.jit.trace"
    else:
        return
    raise RuntimeError(f"{_kernel_of(label)}(): {tracer} cannot record a bare kernel; call its torch_op")


def _in_function_forward() -> bool:
    """torch.jit.trace records an autograd.Function as one call into Python, which launches again at each run."""
    return not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled()


def _kernel_of(label: str) -> str:
    return label.rpartition("(): ")[0]
