// out = a * x + y as a tvm-ffi library exports it: the checks that cubepack makes, bar overlap, and then the work.
#include <dlfcn.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/dtype.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <tvm/ffi/function.h>

namespace {

using tvm::ffi::TensorView;
using LaunchKernel = int (*)(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                             void*, void**, void**);

LaunchKernel launch_kernel;
void* strided_kernel;
unsigned block;

void check_like(const TensorView& array, const TensorView& out, DLDeviceType place) {
    constexpr DLDataType f32{kDLFloat, 32, 1};
    TVM_FFI_ICHECK(array.dtype() == f32 && array.ndim() == 2 && array.device().device_type == place);
    TVM_FFI_ICHECK(array.device().device_id == out.device().device_id);
    TVM_FFI_ICHECK(array.size(0) == out.size(0) && array.size(1) == out.size(1));
}

void check(const TensorView& x, const TensorView& y, const TensorView& out, DLDeviceType place) {
    check_like(out, out, place), check_like(x, out, place), check_like(y, out, place);
}

void use_kernel(int64_t function, int threads) {
    launch_kernel = (LaunchKernel)dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuLaunchKernel");
    strided_kernel = (void*)function, block = threads;
}

// Launches axpy_strided of axpy.cu, whose strides count bytes.
void on_device(float a, TensorView x, TensorView y, TensorView out) {
    check(x, y, out, kDLCUDA);
    void* data[] = {x.data_ptr(), y.data_ptr(), out.data_ptr()};
    int64_t sizes[] = {out.size(0),     out.size(1),     4 * x.stride(0),   4 * x.stride(1),
                       4 * y.stride(0), 4 * y.stride(1), 4 * out.stride(0), 4 * out.stride(1)};
    void* parameters[12] = {&a, data, data + 1, data + 2};
    for (int k = 0; k < 8; ++k) parameters[4 + k] = sizes + k;
    void* stream = TVMFFIEnvGetStream(kDLCUDA, out.device().device_id);
    const unsigned grid = (out.numel() + block - 1) / block;
    TVM_FFI_ICHECK_EQ(launch_kernel(strided_kernel, grid, 1, 1, block, 1, 1, 0, stream, parameters, nullptr), 0);
}

void on_host(float a, TensorView x, TensorView y, TensorView out) {
    check(x, y, out, kDLCPU);
    for (int64_t r = 0; r < out.size(0); ++r) {
        for (int64_t c = 0; c < out.size(1); ++c) {
            const auto at = [=](const TensorView& array) -> float& {
                return static_cast<float*>(array.data_ptr())[r * array.stride(0) + c * array.stride(1)];
            };
            at(out) = a * at(x) + at(y);
        }
    }
}

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(use_kernel, use_kernel)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(on_device, on_device)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(on_host, on_host)
