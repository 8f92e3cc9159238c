// Clusters, and the addresses by which a block reaches the shared memory of its neighbours.
#ifndef CUBEPACK_PTX_CLUSTERS_H
#define CUBEPACK_PTX_CLUSTERS_H

#include "cubepack/ptx/memory.h"

namespace cubepack::ptx {

// Above this bit, a shared address has one more than its block's rank, or 0 for the block's own.
constexpr u32 rank_shift = 24, offset_mask = (1 << rank_shift) - 1;

// With no clusters, each block is one.
inline u32 cluster_extent(const Thread& t, int axis) { return MAX(t.host->cluster[axis], 1); }
inline u32 cluster_size(const Thread& t) { return cluster_extent(t, 0) * cluster_extent(t, 1) * cluster_extent(t, 2); }
inline u32 place_in_cluster(const Thread& t, int axis) { return t.block->index[axis] % cluster_extent(t, axis); }

inline u32 own_rank(const Thread& t) {
    const u32 row = place_in_cluster(t, 2) * cluster_extent(t, 1) + place_in_cluster(t, 1);
    return row * cluster_extent(t, 0) + place_in_cluster(t, 0);
}

inline u32 rank_of(const Thread& t, u32 address) {
    return address >> rank_shift ? (address >> rank_shift) - 1 : own_rank(t);
}

inline u32 mapped_to(const Thread& t, u32 address, u32 rank) {
    return (address & offset_mask) | (rank == own_rank(t) ? 0 : (MIN(rank, 254) + 1) << rank_shift);
}

CUBEPACK_PTX_APART u64 window_of(const Thread& t, u32 rank) {
    if (rank == own_rank(t)) return t.window;
    if (rank >= cluster_size(t)) fail(t, "a cluster of %u blocks has none of rank %u", cluster_size(t), rank);
    return reinterpret_cast<u64>(t.host->services->cluster_shared(t.host, rank)) - shared_start;
}

inline u64 from_cluster_address(const Thread& t, u32 address) {
    return address >> rank_shift ? window_of(t, rank_of(t, address)) + (address & offset_mask) : t.window + address;
}

// Of a generic address. Gives the cluster's size if it is in no block's shared memory.
CUBEPACK_PTX_APART u32 rank_holding(const Thread& t, u64 address) {
    if (is_shared(t, address)) return own_rank(t);
    u32 rank = 0;
    while (rank < cluster_size(t) && !is_in_window(window_of(t, rank), address)) ++rank;
    return rank;
}

inline bool is_cluster(const Thread& t, u64 address) { return rank_holding(t, address) < cluster_size(t); }

inline u32 to_cluster_address(const Thread& t, u64 address) {
    const u32 rank = rank_holding(t, address);
    return rank < cluster_size(t) ? mapped_to(t, address - window_of(t, rank), rank) : address - t.window;
}

inline void arrive_in_cluster(Thread& t, u32 site) {
    ++t.waits;
    enter_site(site);
    t.host->services->arrive_in_cluster(t.host);
    leave_site();
}

inline void wait_for_cluster(Thread& t, u32 site) {
    ++t.waits;
    enter_site(site);
    t.host->services->wait_for_cluster(t.host);
    leave_site();
}

}  // namespace cubepack::ptx

#endif
