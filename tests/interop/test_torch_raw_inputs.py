"""A raw kernel's pointer that is not to `const`, but that it only reads, is no write to autograd."""

import numpy as np
import pytest
import torch

from cubepack import RawModule, f32

from .test_torch_cuda import tensor_over

SOURCE = r"""
__device__ float* kept;
extern "C" {
__global__ void twice(float* x, float* y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }
__global__ void in_vectors(float* x, float* y) { *(float4*)y = *(float4*)x; }
__global__ void in_a_block(float* x, float* y) {
    __shared__ float staged[4];
    staged[threadIdx.x] = __ldg(x + threadIdx.x);
    __syncthreads();
    atomicAdd(y, staged[3 - threadIdx.x]);
}
__global__ void backwards(float* x, float* y) { x[threadIdx.x] = y[threadIdx.x]; }
__global__ void either(float* x, float* y) { *(float*)((unsigned long long)(*y > 0 ? x : y) + 4) = 1; }
__global__ void one_byte(float* x, float* y) { ((char*)x)[5] = 1, *y = 1; }
__global__ void if_null(float* x, float* y) { if (!y) *x = 1; else *y = 1; }
__global__ void if_same(float* x, float* y) { if (x == y) *x = 1; else *y = 1; }
__global__ void by_way_of_a_variable(float* x, float* y) { kept = x; __syncthreads(); *kept = *y = 1; }
}
"""
module = RawModule(code=SOURCE)


@pytest.mark.parametrize(
    ("name", "versions"),
    [
        *((name, [0, 2]) for name in ("twice", "in_vectors", "in_a_block")),
        ("backwards", [2, 0]),
        *((name, [2, 2]) for name in ("either", "one_byte", "if_null", "if_same", "by_way_of_a_variable")),
    ],
)
def test_only_what_the_compiled_code_may_write_gets_a_new_version(backend, name, versions):
    as_tensor = torch.from_numpy if backend.name == "cpu" else tensor_over
    tensors = tuple(as_tensor(backend.array(np.ones(4, f32))) for _ in range(2))
    kernel = module.get_function(name)
    kernel((1,), (4,), tensors)
    kernel.bind((1,), (4,), tensors)()
    # For some architectures NVRTC sees that both branches store at y, and then x is never written.
    folded = [[0, 2]] if name == "if_same" and backend.name == "cuda" else []
    assert [tensor._version for tensor in tensors] in [versions, *folded]


def twice(x):
    y = torch.empty(4)
    module.get_function("twice")((1,), (4,), (x, y))
    return y


@pytest.mark.cpu
def test_an_input_that_torch_has_saved_gives_the_right_gradient():
    class Twice(torch.autograd.Function):
        forward = backward = staticmethod(lambda context, x: twice(x.contiguous()))

    weight = torch.zeros(4, requires_grad=True)
    x = weight.exp()  # which saves its result
    (x * x + Twice.apply(x)).sum().backward()
    assert weight.grad.tolist() == [4] * 4


@pytest.mark.cpu
def test_in_grad_mode_it_is_an_input_and_a_written_pointer_is_still_refused():
    x = torch.ones(4, requires_grad=True)
    with pytest.raises(RuntimeError, match=r"twice\(\) wrote"):
        (twice(x) + x).sum().backward()
    with pytest.raises(ValueError, match=r"args\[0\] \(float\*\) requires grad.* const"):
        module.get_function("backwards")((1,), (4,), (x, torch.zeros(4)))
    assert x.tolist() == [1] * 4
