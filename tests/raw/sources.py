"""Kernels that several test files use, so that each is compiled once."""

import numpy as np

AXPY = """
extern "C" __global__ void axpy(float a, const float* __restrict__ x, float* y, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        y[i] += x ? a * x[i] : a;
}"""

RECORDS = """
struct Particle { float mass; double speed; short tags[2]; };
extern "C" __global__ void records(Particle one, float4 v, const Particle* many, const void* any,
                                   double* out) {
    out[0] = one.mass * one.speed + one.tags[1];
    out[1] = v.x - v.w;
    out[2] = many[1].speed;
    out[3] = ((const unsigned char*)any)[1];
}"""
PARTICLE = np.dtype([("mass", "f4"), ("speed", "f8"), ("tags", "i2", 2)], align=True)
FLOAT4 = np.dtype([(axis, "f4") for axis in "xyzw"])

REVERSE = """
extern "C" __global__ void reverse(int* values, int far) {
    extern __shared__ int staged[];
    staged[far + threadIdx.x] = values[threadIdx.x];
    __syncthreads();
    values[threadIdx.x] = staged[far + blockDim.x - 1 - threadIdx.x];
}"""

TEMPLATES = """
namespace ops {
template <class Ty, int step> __global__ void count(Ty* out, Ty first) {
    out[threadIdx.x] = first + step * threadIdx.x;
}
__global__ void negate(int* out) { out[threadIdx.x] *= -1; }
}"""
EXPRESSIONS = ("ops::count<int, 2>", "ops::count<double, 3>", "ops::negate")
