// CUB's BlockReduce and BlockScan for the CPU. Each warp leaves its total in the storage, and a barrier follows.
// As in CUB, the caller puts a barrier before the storage's next use. Every algorithm is this one.
#ifndef CUBEPACK_CPU_CUB_BLOCK_H
#define CUBEPACK_CPU_CUB_BLOCK_H

#include "cubepack/cpu/cub_warp.h"

namespace cubepack::cpu {

struct Reduces;
struct Scans;

// `Kind` gives a reduction and a scan each its own storage, when the user brings none.
template <class Kind, class Ty, int threads> class BlockCollective {
protected:
    static constexpr int warps = (threads + warpSize - 1) / warpSize;

public:
    // Bytes, since a shared variable cannot have a constructor.
    struct TempStorage { alignas(Ty) unsigned char bytes[(warps + 1) * sizeof(Ty)]; };

    BlockCollective() : BlockCollective(own_storage()) {}
    BlockCollective(TempStorage& storage) : totals_(reinterpret_cast<Ty*>(storage.bytes)) {}

protected:
    // A block may be smaller than the storage was made for, if the missing threads have nothing to bring.
    static void expect_threads(int needed) {
        if (const int launched = blockDim.x * blockDim.y * blockDim.z; launched < needed || launched > threads)
            fail("a CUB collective for %d threads is used in a block of %d", threads, launched);
    }

    Ty* const totals_;  // one for each warp, then a scan's prefix
    const LaneGroup lanes_{warpSize};
    const int warp_ = thread_rank() / warpSize;

private:
    static TempStorage& own_storage() {
        __shared__ TempStorage storage;
        return storage;
    }
};

// One value or an array of them, as each thread brings to a scan.
template <class Ty> constexpr int item_count = 1;
template <class Ty, int count> constexpr int item_count<Ty[count]> = count;
template <class Ty> Ty& item(Ty& only, int) { return only; }
template <class Ty, int count> Ty& item(Ty (&items)[count], int k) { return items[k]; }

}  // namespace cubepack::cpu

namespace cub {

enum BlockReduceAlgorithm { BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY, BLOCK_REDUCE_RAKING, BLOCK_REDUCE_WARP_REDUCTIONS };
enum BlockScanAlgorithm { BLOCK_SCAN_RAKING, BLOCK_SCAN_RAKING_MEMOIZE, BLOCK_SCAN_WARP_SCANS };

// Only thread 0 gets the result. The others get a part of it, as on a GPU.
template <class Ty, int size_x, BlockReduceAlgorithm = BLOCK_REDUCE_WARP_REDUCTIONS, int size_y = 1, int size_z = 1,
          int legacy_architecture = 0>
class BlockReduce : public cubepack::cpu::BlockCollective<cubepack::cpu::Reduces, Ty, size_x * size_y * size_z> {
    static constexpr int threads = size_x * size_y * size_z;

public:
    using cubepack::cpu::BlockCollective<cubepack::cpu::Reduces, Ty, threads>::BlockCollective;

    template <class Op> Ty Reduce(Ty input, Op op, int valid = threads) {
        valid = ::min(valid, threads);
        this->expect_threads(valid);
        const Ty partial = this->lanes_.reduce(input, op, valid - this->warp_ * warpSize);
        if (this->lanes_.rank == 0) this->totals_[this->warp_] = partial;
        __syncthreads();
        if (cubepack::cpu::thread_rank() != 0) return partial;
        return cubepack::cpu::fold(this->totals_, (valid + warpSize - 1) / warpSize, op);
    }
    template <int count, class Op> Ty Reduce(const Ty (&inputs)[count], Op op) {
        return Reduce(cubepack::cpu::fold(inputs, count, op), op);
    }
    Ty Sum(Ty input, int valid = threads) { return Reduce(input, cub::Sum(), valid); }
    template <int count> Ty Sum(const Ty (&inputs)[count]) { return Reduce(inputs, cub::Sum()); }
};

template <class Ty, int size_x, BlockScanAlgorithm = BLOCK_SCAN_RAKING, int size_y = 1, int size_z = 1,
          int legacy_architecture = 0>
class BlockScan : public cubepack::cpu::BlockCollective<cubepack::cpu::Scans, Ty, size_x * size_y * size_z> {
public:
    using cubepack::cpu::BlockCollective<cubepack::cpu::Scans, Ty, size_x * size_y * size_z>::BlockCollective;

    // After the output come an optional initial value, the operator, and optionally either a place for the
    // total or a callback that turns the total into the block's prefix.
    template <class In, class Out, class... Rest> void InclusiveScan(const In& input, Out& output, Rest&&... rest) {
        dispatch<true>(input, output, rest...);
    }
    template <class In, class Out, class... Rest> void ExclusiveScan(const In& input, Out& output, Rest&&... rest) {
        dispatch<false>(input, output, rest...);
    }
    template <class In, class Out, class... Last> void InclusiveSum(const In& input, Out& output, Last&... last) {
        InclusiveScan(input, output, Sum(), last...);
    }
    template <class In, class Out, class... Last> void ExclusiveSum(const In& input, Out& output, Last&... last) {
        ExclusiveScan(input, output, Ty{}, Sum(), last...);
    }

private:
    template <bool inclusive, class In, class Out, class Next, class... Rest>
    void dispatch(const In& input, Out& output, Next next, Rest&... rest) {
        if constexpr (cubepack::cpu::combines<Next, Ty>) {
            scan<inclusive>(input, output, nullptr, next, rest...);
        } else {
            const Ty initial = next;
            scan<inclusive>(input, output, &initial, rest...);
        }
    }

    template <bool inclusive, class In, class Out, class Op, class... Last>
    void scan(const In& input, Out& output, const Ty* initial, Op op, Last&... last) {
        using cubepack::cpu::item;
        constexpr int count = cubepack::cpu::item_count<Out>;
        this->expect_threads(size_x * size_y * size_z);
        const auto& lanes = this->lanes_;
        Ty running = item(input, 0);
        for (int k = 1; k < count; ++k) running = op(running, Ty(item(input, k)));
        running = lanes.inclusive_scan(running, op);
        const Ty earlier_lanes = lanes.from(lanes.rank - 1, running);
        if (lanes.rank == lanes.size - 1) this->totals_[this->warp_] = running;
        __syncthreads();
        ((initial = hand_over(cubepack::cpu::fold(this->totals_, this->warps, op), initial, last)), ...);

        bool started = false;
        auto append = [&](Ty value) { running = started ? Ty(op(running, value)) : value, started = true; };
        if (initial) append(*initial);
        if (this->warp_) append(cubepack::cpu::fold(this->totals_, this->warp_, op));
        if (lanes.rank) append(earlier_lanes);
        for (int k = 0; k < count; ++k) {
            const Ty before = running;
            append(item(input, k));
            item(output, k) = inclusive ? running : before;
        }
    }

    // Each gives the value that the scan then starts from.
    const Ty* hand_over(Ty total, const Ty* initial, Ty& place) { return place = total, initial; }

    template <class Callback> const Ty* hand_over(Ty total, const Ty*, Callback& prefix_for) {
        Ty* const prefix = this->totals_ + this->warps;
        if (this->warp_ == 0) {
            const Ty given = prefix_for(total);
            if (this->lanes_.rank == 0) *prefix = given;
        }
        __syncthreads();
        return prefix;
    }
};

}  // namespace cub

#endif
