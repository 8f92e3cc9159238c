"""What replaces the launchers, the bindings and the build step of l2norm.cu."""

from pathlib import Path
from typing import TypeVar

from cubepack import NEW, Global, In, Out, Scalar, f16, f32, f64, kernel
from cubepack.symbols import M, N

T = TypeVar("T", f16, f32, f64)  # as AT_DISPATCH lists them; one run of nvcc then serves them all


@kernel(grid="M", block=64)
def forward(x: In[T, M, N], eps: Scalar[f64], out: Out[T, M, N] = NEW, scales: Out[T, M] = NEW) -> Global:
    return Global(Path("l2norm.cu"), "forward_kernel<T>(x, out, scales, eps)", backend="nvcc")


@kernel(grid="M", block=64)
def backward(grad: In[T, M, N], out: In[T, M, N], scales: In[T, M], grad_x: Out[T, M, N] = NEW) -> Global:
    call = """backward_kernel<T>({.grad = grad, .out = out, .scales = scales, .grad_x = grad_x,
                                  .grad_strides = {grad.stride(0), grad.stride(1)}, .columns = N})"""
    return Global(Path("l2norm.cu"), call, backend="nvcc")
