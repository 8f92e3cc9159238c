#include <cute/tensor.hpp>

extern "C" __global__ void k(float* x) {
    auto tile = cute::make_tensor(x, cute::Shape<cute::_8, cute::_16>{});
    tile(threadIdx.x) *= 2;
}
