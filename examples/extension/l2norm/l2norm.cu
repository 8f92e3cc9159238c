// A torch extension in the usual style: each row, divided by its length. cubepack compiles it as it stands.
#include <ATen/cuda/CUDAContext.h>
#include <ATen/OpMathType.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/extension.h>

constexpr int THREADS = 64;

template <typename scalar_t> using Matrix = torch::PackedTensorAccessor32<scalar_t, 2, torch::RestrictPtrTraits>;

template <typename sum_t> __device__ sum_t block_total(sum_t value) {
    __shared__ sum_t parts[THREADS];
    parts[threadIdx.x] = value;
    for (int half = THREADS / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) parts[threadIdx.x] += parts[threadIdx.x + half];
    }
    __syncthreads();
    return parts[0];
}

template <typename scalar_t>
__global__ void forward_kernel(const Matrix<scalar_t> x, Matrix<scalar_t> out, scalar_t* scales, double eps) {
    using sum_t = at::opmath_type<scalar_t>;
    const auto row = x[blockIdx.x];
    sum_t squares = 0;
    for (int k = threadIdx.x; k < row.size(0); k += THREADS) squares += sum_t(row[k]) * sum_t(row[k]);
    const sum_t scale = rsqrt(block_total(squares) + sum_t(eps));
    for (int k = threadIdx.x; k < row.size(0); k += THREADS) out[blockIdx.x][k] = sum_t(row[k]) * scale;
    if (threadIdx.x == 0) scales[blockIdx.x] = scale;
}

template <typename scalar_t> struct BackwardParams {
    const scalar_t *grad, *out, *scales;
    scalar_t* grad_x;
    int64_t grad_strides[2];
    int columns;
};

template <typename scalar_t> __global__ void backward_kernel(const BackwardParams<scalar_t> p) {
    using sum_t = at::opmath_type<scalar_t>;
    const int64_t first = int64_t(blockIdx.x) * p.columns;
    const auto grad = [&](int k) { return sum_t(p.grad[blockIdx.x * p.grad_strides[0] + k * p.grad_strides[1]]); };
    sum_t along = 0;
    for (int k = threadIdx.x; k < p.columns; k += THREADS) along += grad(k) * sum_t(p.out[first + k]);
    along = block_total(along);
    for (int k = threadIdx.x; k < p.columns; k += THREADS)
        p.grad_x[first + k] = sum_t(p.scales[blockIdx.x]) * (grad(k) - along * sum_t(p.out[first + k]));
}

// From here on is the host code, which __init__.py replaces.

#define CHECK_INPUT(x, rank)                                       \
    TORCH_CHECK(x.is_cuda(), #x " must be a CUDA tensor");         \
    TORCH_CHECK(x.dim() == rank, #x " must have " #rank " axes")

std::vector<torch::Tensor> forward(torch::Tensor x, double eps) {
    CHECK_INPUT(x, 2);
    const c10::cuda::CUDAGuard guard(x.device());
    auto out = torch::empty(x.sizes(), x.options());
    auto scales = torch::empty({x.size(0)}, x.options());
    if (x.size(0) == 0) return {out, scales};
    AT_DISPATCH_FLOATING_TYPES_AND_HALF(x.scalar_type(), "l2norm_forward", [&] {
        forward_kernel<scalar_t><<<x.size(0), THREADS, 0, at::cuda::getCurrentCUDAStream()>>>(
            x.packed_accessor32<scalar_t, 2, torch::RestrictPtrTraits>(),
            out.packed_accessor32<scalar_t, 2, torch::RestrictPtrTraits>(), scales.data_ptr<scalar_t>(), eps);
    });
    C10_CUDA_KERNEL_LAUNCH_CHECK();
    return {out, scales};
}

torch::Tensor backward(torch::Tensor grad, torch::Tensor out, torch::Tensor scales) {
    CHECK_INPUT(grad, 2);
    CHECK_INPUT(out, 2);
    CHECK_INPUT(scales, 1);
    TORCH_CHECK(out.is_contiguous() && scales.is_contiguous(), "out and scales must be contiguous");
    TORCH_CHECK(grad.sizes() == out.sizes() && scales.size(0) == out.size(0), "the shapes do not match");
    const c10::cuda::CUDAGuard guard(out.device());
    auto grad_x = torch::empty(out.sizes(), out.options());
    if (out.size(0) == 0) return grad_x;
    AT_DISPATCH_FLOATING_TYPES_AND_HALF(out.scalar_type(), "l2norm_backward", [&] {
        BackwardParams<scalar_t> p;
        p.grad = grad.data_ptr<scalar_t>();
        p.out = out.data_ptr<scalar_t>();
        p.scales = scales.data_ptr<scalar_t>();
        p.grad_x = grad_x.data_ptr<scalar_t>();
        p.grad_strides[0] = grad.stride(0);
        p.grad_strides[1] = grad.stride(1);
        p.columns = out.size(1);
        backward_kernel<scalar_t><<<out.size(0), THREADS, 0, at::cuda::getCurrentCUDAStream()>>>(p);
    });
    C10_CUDA_KERNEL_LAUNCH_CHECK();
    return grad_x;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
    m.def("forward", &forward, "Rows divided by their lengths, and the factors");
    m.def("backward", &backward, "The gradient of forward's first result");
}
