// The floor for any launcher: cuLaunchKernel in a loop, on axpy_flat with its parameters already in place.
#include <dlfcn.h>

#include <cstddef>

namespace {

struct Parameters {
    float a;
    void *x, *y, *out;
    int size;
};

using LaunchKernel = int (*)(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                             void*, void**, void**);
const auto launch_kernel = (LaunchKernel)dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuLaunchKernel");

}  // namespace

extern "C" int launch_many(void* function, void* x, void* y, void* out, int size, int block, int count,
                           bool as_buffer) {
    Parameters values{2.0f, x, y, out, size};
    void* pointers[] = {&values.a, &values.x, &values.y, &values.out, &values.size};
    size_t bytes = offsetof(Parameters, size) + sizeof values.size;  // the driver refuses tail padding
    void *const BUFFER_POINTER = (void*)1, *const BUFFER_SIZE = (void*)2, *const END = nullptr;
    void* buffer[] = {BUFFER_POINTER, &values, BUFFER_SIZE, &bytes, END};
    const int grid = (size + block - 1) / block;
    for (int i = 0; i < count; ++i) {
        if (int error = launch_kernel(function, grid, 1, 1, block, 1, 1, 0, nullptr,
                                      as_buffer ? nullptr : pointers, as_buffer ? buffer : nullptr))
            return error;
    }
    return 0;
}
