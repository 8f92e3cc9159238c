// out = a * x + y, as a user of a raw launcher writes it.

extern "C" __global__ void axpy_flat(float a, const float* x, const float* y, float* out, int size) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < size) out[i] = a * x[i] + y[i];
}

// Python ints and byte strides, so that the caller converts nothing.
extern "C" __global__ void axpy_strided(float a, const float* x, const float* y, float* out, long long rows,
                                        long long cols, long long x_row, long long x_col, long long y_row,
                                        long long y_col, long long out_row, long long out_col) {
    const long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
    if (i >= rows * cols) return;
    const long long r = i / cols, c = i % cols;
    auto at = [=](long long row, long long col) { return (r * row + c * col) / (long long)sizeof(float); };
    out[at(out_row, out_col)] = a * x[at(x_row, x_col)] + y[at(y_row, y_col)];
}
