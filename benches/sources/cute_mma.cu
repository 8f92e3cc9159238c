// c = a @ b.T for 64 x 32 matrices of f16: four warps, through swizzled shared memory and a tiled MMA.
#include <cute/tensor.hpp>

using namespace cute;

extern "C" __global__ void cute_mma(const half_t* a, const half_t* b, float* c) {
    const auto tile = make_layout(Shape<_64, _32>{}, LayoutRight{});
    const auto swizzled = composition(Swizzle<2, 3, 3>{}, tile);
    __shared__ __align__(16) half_t a_storage[64 * 32], b_storage[64 * 32];
    auto a_shared = make_tensor(make_smem_ptr(a_storage), swizzled);
    auto b_shared = make_tensor(make_smem_ptr(b_storage), swizzled);

    const auto fetch = make_tiled_copy(Copy_Atom<SM80_CP_ASYNC_CACHEALWAYS<uint128_t>, half_t>{},
                                       Layout<Shape<_32, _4>, Stride<_4, _1>>{}, Layout<Shape<_1, _8>>{});
    const auto share = fetch.get_slice(threadIdx.x);
    copy(fetch, share.partition_S(make_tensor(make_gmem_ptr(a), tile)), share.partition_D(a_shared));
    copy(fetch, share.partition_S(make_tensor(make_gmem_ptr(b), tile)), share.partition_D(b_shared));
    cp_async_fence();
    cp_async_wait<0>();
    __syncthreads();

    const auto mma = make_tiled_mma(SM80_16x8x16_F32F16F16F32_TN{}, Layout<Shape<_2, _2>>{});
    const auto own = mma.get_slice(threadIdx.x);
    auto results = own.partition_C(make_tensor(make_gmem_ptr(c), make_layout(Shape<_64, _64>{}, LayoutRight{})));
    auto a_held = own.partition_fragment_A(a_shared);
    auto b_held = own.partition_fragment_B(b_shared);
    auto sums = own.make_fragment_C(results);
    copy(own.partition_A(a_shared), a_held);
    copy(own.partition_B(b_shared), b_held);
    clear(sums);
    gemm(mma, a_held, b_held, sums);
    copy(sums, results);
}
