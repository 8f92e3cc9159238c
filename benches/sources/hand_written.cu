// What a careful author writes for one axis of threads, 32-bit indices and arrays that do not overlap.
// The vector kernels leave it to their caller that the length is a whole number of vectors.
#include <cuda_fp16.h>

extern "C" __global__ void strided_axpy(float a, const float* __restrict__ x, const float* __restrict__ y,
                                        float* __restrict__ out, unsigned size, unsigned columns, int x_row,
                                        int x_column, int y_row, int y_column, int out_row, int out_column) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= size) return;
    const int r = i / columns, c = i % columns;
    out[r * out_row + c * out_column] = a * x[r * x_row + c * x_column] + y[r * y_row + c * y_column];
}

template <class Lane, class Operation>
__device__ __forceinline__ void on_vectors(const uint4* x, const uint4* y, uint4* out, int vectors,
                                           Operation operation) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= vectors) return;
    uint4 left = x[i], right = y[i];
    Lane *a = reinterpret_cast<Lane*>(&left), *b = reinterpret_cast<Lane*>(&right);
#pragma unroll
    for (int k = 0; k < 4; ++k) a[k] = operation(a[k], b[k]);
    out[i] = left;
}

#define ARRAYS const uint4* __restrict__ x, const uint4* __restrict__ y, uint4* __restrict__ out, int vectors

extern "C" __global__ void add_f32(ARRAYS) {
    on_vectors<float>(x, y, out, vectors, [](float a, float b) { return a + b; });
}

extern "C" __global__ void add_f16(ARRAYS) {
    on_vectors<__half2>(x, y, out, vectors, [](__half2 a, __half2 b) { return __hadd2(a, b); });
}

// In f32 and rounded once, as @elementwise does it.
extern "C" __global__ void axpy_f16(float scale, ARRAYS) {
    on_vectors<__half2>(x, y, out, vectors, [=](__half2 a, __half2 b) {
        const float2 p = __half22float2(a), q = __half22float2(b);
        return __floats2half2_rn(scale * p.x + q.x, scale * p.y + q.y);
    });
}
