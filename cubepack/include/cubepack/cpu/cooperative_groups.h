// cooperative_groups.h for the CPU: the block, its tiles of up to a warp, and the grid.
#ifndef CUBEPACK_CPU_COOPERATIVE_GROUPS_H
#define CUBEPACK_CPU_COOPERATIVE_GROUPS_H

#include "cubepack/cpu/lane_group.h"

namespace cooperative_groups {

// The block, or a tile whose size is known only at run time.
class thread_group {
public:
    void sync() const { tile_size_ ? __syncwarp(lanes()) : __syncthreads(); }
    unsigned size() const { return tile_size_ ? tile_size_ : blockDim.x * blockDim.y * blockDim.z; }
    unsigned num_threads() const { return size(); }
    unsigned thread_rank() const { return cubepack::cpu::thread_rank() % size(); }

    friend thread_group tiled_partition(const thread_group& parent, unsigned size);

protected:
    explicit thread_group(unsigned tile_size) : tile_size_(tile_size) {}
    unsigned first_lane() const { return cubepack::cpu::lane_id() & -tile_size_; }
    unsigned lanes() const { return ~0u >> (32 - tile_size_) << first_lane(); }

private:
    unsigned tile_size_;  // 0 for the whole block
};

inline thread_group tiled_partition(const thread_group&, unsigned size) {
    if (size > 32 || __popc(size) != 1)
        cubepack::cpu::fail("a tile's size must be a power of two up to 32, but is %u", size);
    return thread_group(size);
}

class thread_block : public thread_group {
public:
    static void sync() { __syncthreads(); }
    static unsigned size() { return blockDim.x * blockDim.y * blockDim.z; }
    static unsigned num_threads() { return size(); }
    static unsigned thread_rank() { return cubepack::cpu::thread_rank(); }
    static dim3 group_index() { return blockIdx; }
    static dim3 thread_index() { return threadIdx; }
    static dim3 group_dim() { return blockDim; }
    static dim3 dim_threads() { return blockDim; }

    friend thread_block this_thread_block();

private:
    thread_block() : thread_group(0) {}
};

inline thread_block this_thread_block() { return {}; }

template <unsigned Size, class Parent = void> class thread_block_tile : public thread_group {
    static_assert(Size && Size <= 32 && !(Size & (Size - 1)),
                  "on the CPU, a tile's size must be a power of two up to 32");

public:
    explicit thread_block_tile(const thread_group& parent)
        : thread_group(Size), parent_size_(parent.size()) {}

    template <class Other> thread_block_tile(const thread_block_tile<Size, Other>& tile)
        : thread_group(Size), parent_size_(tile.parent_size_) {}

    void sync() const { __syncwarp(lanes()); }
    static constexpr unsigned size() { return Size; }
    static constexpr unsigned num_threads() { return Size; }
    static unsigned thread_rank() { return cubepack::cpu::thread_rank() % Size; }
    unsigned meta_group_rank() const { return cubepack::cpu::thread_rank() % parent_size_ / Size; }
    unsigned meta_group_size() const { return (parent_size_ + Size - 1) / Size; }

    template <class Ty> Ty shfl(Ty value, int rank) const {
        return read_lane(value, cubepack::cpu::lane_at(rank, Size));
    }
    template <class Ty> Ty shfl_up(Ty value, unsigned delta) const {
        return read_lane(value, cubepack::cpu::lane_below(delta, Size));
    }
    template <class Ty> Ty shfl_down(Ty value, unsigned delta) const {
        return read_lane(value, cubepack::cpu::lane_above(delta, Size));
    }
    template <class Ty> Ty shfl_xor(Ty value, unsigned lane_mask) const {
        return read_lane(value, cubepack::cpu::lane_across(lane_mask, Size));
    }

    int any(int predicate) const { return __any_sync(lanes(), predicate); }
    int all(int predicate) const { return __all_sync(lanes(), predicate); }
    unsigned ballot(int predicate) const { return __ballot_sync(lanes(), predicate) >> first_lane(); }
    template <class Ty> unsigned match_any(Ty value) const {
        return __match_any_sync(lanes(), value) >> first_lane();
    }

private:
    template <unsigned, class> friend class thread_block_tile;

    template <class Ty> Ty read_lane(Ty value, unsigned lane) const {
        return cubepack::cpu::read_lane(lanes(), value, lane);
    }

    unsigned parent_size_;
};

template <unsigned Size, class Parent> thread_block_tile<Size, Parent> tiled_partition(const Parent& parent) {
    return thread_block_tile<Size, Parent>(parent);
}

struct grid_group {
    using Count = unsigned long long;

    static Count num_blocks() { return Count(gridDim.x) * gridDim.y * gridDim.z; }
    static Count block_rank() {
        return (Count(blockIdx.z) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    }
    static Count size() { return num_blocks() * thread_block::size(); }
    static Count num_threads() { return size(); }
    static Count thread_rank() { return block_rank() * thread_block::size() + thread_block::thread_rank(); }
    static dim3 block_index() { return blockIdx; }
    static dim3 group_dim() { return gridDim; }
    static dim3 dim_blocks() { return gridDim; }

    static bool is_valid() { return cubepack::cpu::host->grid_workspace; }

    static void sync() {
        cubepack::cpu::Suspension suspension;
        cubepack::cpu::host->services->sync_grid(cubepack::cpu::host);
    }
};

inline grid_group this_grid() { return {}; }

template <class Group> void sync(const Group& group) { group.sync(); }
template <class Group> auto thread_rank(const Group& group) { return group.thread_rank(); }
template <class Group> auto group_size(const Group& group) { return group.size(); }

}  // namespace cooperative_groups

#endif
