// Starting bulk and tensor copies, st.async and red.async, and waiting for those that complete in groups.
#ifndef CUBEPACK_PTX_BULK_H
#define CUBEPACK_PTX_BULK_H

#include "cubepack/ptx/mbarriers.h"

namespace cubepack::ptx {

// Tells the sanitizer of runs of bytes, and joins those that follow each other.
class Announcer {
public:
    Announcer(AsyncWork work, AsyncWork::Use use, u32 site) : work_(work), use_(use), site_(site) {}

    void add(u64 address, u32 bytes) {
        if (address != end_) flush(), start_ = address;
        end_ = address + bytes;
    }

    void flush() {
        if (start_ != end_)
            cubepack_hooks->async_access(work_, pointer_to(start_), end_ - start_, use_, caller_at(site_));
        start_ = end_;
    }

private:
    AsyncWork work_;
    AsyncWork::Use use_;
    u32 site_;
    u64 start_ = 0, end_ = 0;
};

inline void announce(const Transfer& transfer, AsyncWork reader, AsyncWork writer, u32 site) {
    if constexpr (checked) {
        Announcer reads(reader, AsyncWork::reads, site);
        Announcer writes(writer, transfer.reduction == Reduction::none ? AsyncWork::writes : AsyncWork::reduces, site);
        transfer.for_each_run([&](u64 to, u64 from, u32 bytes) {
            if (from && transfer.form != Transfer::value) reads.add(from, bytes);
            writes.add(to, bytes);
        });
        reads.flush(), writes.flush();
    }
}

CUBEPACK_PTX_APART Transfer of_bytes(Thread& t, u64 to, u64 from, u32 bytes, Reduction how, MapType type, u32 site) {
    if ((to | from | bytes) % chunk_bytes)
        refuse(t, "misaligned", site, "a bulk copy of %u bytes needs its size and both addresses aligned to 16", bytes);
    return {Transfer::bytes_only, to, from, bytes, how, type};
}

template <u32 count>
inline Transfer of_value(Thread& t, u64 to, const u32 (&words)[count], Reduction how, MapType type, u32 site) {
    if (to % sizeof words)
        refuse(t, "misaligned", site, "an asynchronous store must be aligned to its %u bytes", 4 * count);
    Transfer transfer{Transfer::value, to, 0, sizeof words, how, type};
    __builtin_memcpy(transfer.words, words, sizeof words);
    return transfer;
}

template <u32 rank>
CUBEPACK_PTX_APART Transfer of_box(Thread& t, Transfer::Form form, u64 shared, u64 map_address,
                                   const s32 (&corner)[rank], Reduction how, u32 site) {
    Transfer transfer{form, shared, shared, 0, how};
    const TensorMap& map = transfer.box.map;
    __builtin_memcpy(&transfer.box.map, pointer_to(map_address), sizeof map);
    __builtin_memcpy(transfer.box.corner, corner, sizeof corner);
    if (map.tag != cpu::tensor_map_tag)
        fail(t, "a tensor copy is given what is not a tensor map that cubepack made for the CPU");
    if (map.rank != rank) fail(t, "a tensor copy of rank %u is given a map of rank %u", rank, map.rank);
    if (map.interleave) fail(t, "the CPU cannot run a copy of an interleaved tensor");
    if (shared % 128) refuse(t, "misaligned", site, "a tensor copy needs shared memory aligned to %d bytes", 128);
    if (corner[0] * s64(map.strides[0]) % chunk_bytes)
        refuse(t, "misaligned", site, "a box must start on 16 bytes of its rows, and not at %d", corner[0]);
    if (form == Transfer::tensor_store) {
        if (map.read_only) fail(t, "a tensor copy stores to an array that is an input, or is read-only");
        if (how != Reduction::none && !can_reduce(how, map.type))
            fail(t, "a tensor of this type has no such reduction");
        for (const s32 index : corner)
            if (index < 0) refuse(t, "out-of-bounds", site, "a box that is stored cannot start at %d", index);
    }
    transfer.type = map.type, transfer.bytes = transfer.box.bytes();
    return transfer;
}

inline void check_in_window(Thread& t, u64 window, u64 address, u32 bytes, u32 site) {
    if (bytes && !(is_in_window(window, address) && is_in_window(window, address + bytes - 1)))
        refuse(t, "out-of-bounds", site, "a copy of %u bytes reaches outside the shared memory of a block", bytes);
}

CUBEPACK_PTX_APART void start_on_barrier(Thread& t, const Transfer& transfer, u64 barrier_address, u32 site) {
    if (is_gone(t, barrier_address, site)) return;
    const auto [backlog, barrier] = find_barrier(t, barrier_address, BarrierEvent::touch, site);
    const auto kind = transfer.form == Transfer::value ? AsyncWork::remote_store : AsyncWork::bulk_load;
    const AsyncWork name{kind, own_rank(t), barrier_address, ++backlog_of(t).transfers_started};
    announce(transfer, name, name, site);
    check_in_window(t, window_of(t, rank_holding(t, barrier_address)), transfer.to, transfer.bytes, site);
    backlog.add({&barrier, 0, site, name, transfer});
}

// Each block in the mask gets the bytes, and has them counted, at the same places in its own memory.
inline void start_multicast(Thread& t, Transfer transfer, u64 barrier_address, u32 blocks, u32 site) {
    const u32 to = to_cluster_address(t, transfer.to) & offset_mask;
    const u32 barrier = to_cluster_address(t, barrier_address) & offset_mask;
    for (; blocks; blocks &= blocks - 1) {
        const u64 window = window_of(t, __builtin_ctz(blocks));
        transfer.to = window + to;
        start_on_barrier(t, transfer, window + barrier, site);
    }
}

inline AsyncWork in_group(const Thread& t, AsyncWork::Kind kind, u32 group) {
    return {kind, own_rank(t), 32 * t.warp + t.lane, group};
}

CUBEPACK_PTX_APART void start_in_group(Thread& t, const Transfer& transfer, u32 site) {
    const AsyncWork source = in_group(t, AsyncWork::store_source, t.bulk_groups + 1);
    ++t.waits;
    announce(transfer, source, in_group(t, AsyncWork::store_target, source.number), site);
    check_in_window(t, t.window, transfer.from, transfer.bytes, site);
    backlog_of(t).add({nullptr, 0, site, source, transfer});
}

// A copy cannot be left half done here, so a wait for its reads also makes its writes. The sanitizer knows better.
CUBEPACK_PTX_APART void wait_for_bulk_groups(Thread& t, u32 groups_left, bool only_for_reads) {
    if (t.bulk_groups <= groups_left) return;
    const AsyncWork last = in_group(t, AsyncWork::store_source, t.bulk_groups - groups_left);
    ++t.waits;
    backlog_of(t).finish(most_work, [&](const Work& each) {
        return !each.barrier && each.name.stream == last.stream && each.name.number <= last.number;
    });
    if constexpr (checked) {
        cubepack_hooks->async_done(last, nullptr);
        if (!only_for_reads) cubepack_hooks->async_done(in_group(t, AsyncWork::store_target, last.number), nullptr);
    }
}

}  // namespace cubepack::ptx

#endif
