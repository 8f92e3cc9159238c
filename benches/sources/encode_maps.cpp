// What the driver itself takes to encode the map of a contiguous f32 matrix, with the arguments in place.
#include <dlfcn.h>

#include <cstdint>

namespace {

using Encode = int (*)(void*, int, unsigned, void*, const uint64_t*, const uint64_t*, const uint32_t*,
                       const uint32_t*, int, int, int, int);
const auto encode = (Encode)dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuTensorMapEncodeTiled");

constexpr int FLOAT32 = 7, SWIZZLE_128B = 3;

}  // namespace

extern "C" int encode_many(void* address, unsigned rows, unsigned columns, int count) {
    alignas(128) char map[128];
    const uint64_t extents[] = {columns, rows}, strides[] = {4 * columns};
    const uint32_t box[] = {32, 64}, steps[] = {1, 1};
    for (int i = 0; i < count; ++i) {
        if (int error = encode(map, FLOAT32, 2, address, extents, strides, box, steps, 0, SWIZZLE_128B, 0, 0))
            return error;
    }
    return 0;
}
