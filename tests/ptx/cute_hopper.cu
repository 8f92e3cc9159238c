// c = a @ b for 64 x 64 matrices of f16, in CuTe: TMA into swizzled tiles, and wgmma from there.
#include <cute/tensor.hpp>

#include <cutlass/arch/barrier.h>

using namespace cute;
using Full = cutlass::arch::ClusterTransactionBarrier;

struct alignas(64) Map { char bytes[128]; };

extern "C" __global__ void cute_hopper(const __grid_constant__ Map a, const __grid_constant__ Map b, float* c) {
    __shared__ __align__(1024) half_t a_storage[64 * 64], b_storage[64 * 64];
    __shared__ uint64_t full;
    if (threadIdx.x == 0) Full::init(&full, 1);
    cutlass::arch::fence_barrier_init();
    __syncthreads();
    if (threadIdx.x < 32 && elect_one_sync()) {
        const auto hint = uint64_t(TMA::CacheHintSm90::EVICT_NORMAL);
        Full::arrive_and_expect_tx(&full, sizeof a_storage + sizeof b_storage);
        SM90_TMA_LOAD_2D::copy(&a, &full, hint, a_storage, 0, 0);
        SM90_TMA_LOAD_2D::copy(&b, &full, hint, b_storage, 0, 0);
    }

    // The second factor comes as [depth][column], so its descriptor is of the transposed kind.
    auto a_shared = make_tensor(make_smem_ptr(a_storage),
                                tile_to_shape(GMMA::Layout_K_SW128_Atom<half_t>{}, Shape<_64, _64>{}));
    auto b_shared = make_tensor(make_smem_ptr(b_storage),
                                tile_to_shape(GMMA::Layout_MN_SW128_Atom<half_t>{}, Shape<_64, _64>{}));
    const auto mma = make_tiled_mma(SM90_64x64x16_F32F16F16_SS<GMMA::Major::K, GMMA::Major::MN>{});
    const auto own = mma.get_slice(threadIdx.x);
    auto results = own.partition_C(make_tensor(make_gmem_ptr(c), make_layout(Shape<_64, _64>{}, LayoutRight{})));
    auto sums = own.make_fragment_C(results);
    clear(sums);

    Full::wait(&full, 0);
    warpgroup_fence_operand(sums);
    warpgroup_arrive();
    gemm(mma, own.partition_fragment_A(a_shared), own.partition_fragment_B(b_shared), sums);
    warpgroup_commit_batch();
    warpgroup_wait<0>();
    warpgroup_fence_operand(sums);
    copy(sums, results);
}
