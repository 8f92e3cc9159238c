// Which earlier accesses are sure to be over before the running thread's next, on any GPU.
//
// Threads run one at a time, so one counter dates every access. It ticks at each synchronization. A barrier or a
// warp operation then only notes the time; vector clocks come into play once a thread has passed a fence or
// a named barrier.
#pragma once

#include <unordered_map>
#include <vector>

#include "../../cubepack/include/cubepack/cpu/abi.h"
#include "clock.h"
#include "inlining.h"

namespace cubepack::sanitizer {

constexpr unsigned warp_size = 32;

struct Access {
    uint32_t thread;
    uint32_t time;  // 0 if there is no such access
    uint32_t place;  // its site, and perhaps the mark

    // What the mark means depends on the kind of access.
    static constexpr uint32_t mark = 1u << 31;
    static constexpr uint32_t varied = mark;       // a write followed one of another value, with no wait between
    static constexpr uint32_t is_volatile = mark;  // an atomic read is only a volatile one
    static constexpr uint32_t observed = mark;     // another thread has used the value that an atomic write left

    // An asynchronous copy is an agent of its own, with this bit in its thread and a time that is never past.
    static constexpr uint32_t copying = 1u << 30, unfinished = UINT32_MAX;

    uint32_t site() const { return place & ~mark; }
    bool is_copy() const { return thread & copying; }
};

class Order {
public:
    explicit Order(unsigned block_size) : block_size_(block_size), views_(block_size) {}

    void start_block(uint32_t block);
    void switch_to(unsigned rank) { rank_ = rank, thread_ = first_ + rank, view_ = &views_[rank]; }
    // For a kernel that loops over elements, whose threads come in any order and never wait.
    void start_thread(uint32_t block, unsigned rank);

    uint32_t thread() const { return thread_; }
    uint32_t first_thread() const { return first_; }
    uint32_t now() const { return now_; }
    bool has_fenced() const { return bool(view_->released_to_block); }

    bool was_released(size_t address, bool shared) const { return mailboxes_[shared].count(address); }
    bool is_in_block(const Access& access) const { return access.thread - first_ < block_size_; }
    bool uses_clocks() const { return uses_clocks_; }

    // Without `clocks` it makes no call, and is right only until they are in use.
    template <bool clocks = true> INLINE bool is_past(const Access& access) const {
        if (access.time == now_) return access.thread == thread_;  // nothing has synchronized since
        uint32_t rank = access.thread - first_;
        if (__builtin_expect(rank < block_size_ && access.time <= barrier_, true)) return true;
        if (!access.time || access.thread == thread_) return true;
        if (rank < block_size_ && (rank ^ rank_) < warp_size &&
            access.time <= std::max(warps_[rank / warp_size], view_->lanes[rank % warp_size]))
            return true;
        return clocks && view_->acquired && is_acquired(access);
    }

    // Of two accesses by the running block.
    bool are_warps_apart(const Access& one, const Access& other) const {
        return ((one.thread - first_) ^ (other.thread - first_)) >= warp_size;
    }

    // Whether `other` is further from `kept` than the running thread is, by blocks and then by warps.
    INLINE bool is_further(const Access& other, const Access& kept) const {
        uint32_t kept_rank = kept.thread - first_, other_rank = other.thread - first_;
        if (kept_rank >= block_size_) return false;
        return other_rank >= block_size_ || ((other_rank ^ kept_rank) >= warp_size && (rank_ ^ kept_rank) < warp_size);
    }

    void pass_barrier();
    void pass_warp_operation(unsigned warp, unsigned lanes);
    void arrive_at_named_barrier(unsigned number, unsigned warp, unsigned lanes);
    void open_named_barrier(unsigned number, unsigned warps);
    void pass_fence(bool whole_device);
    void acquire(size_t address, bool shared);
    void release(size_t address, bool shared);

private:
    // What one thread knows, beyond the barriers that its block and its whole warp have passed.
    struct View {
        uint32_t lanes[warp_size];
        Clock acquired;
        Clock released, released_to_block;  // what fences have made ready for its next atomic write to hand on

        void join_clocks(const View& other);
    };

    // What an atomic read of one address learns.
    struct Mailbox {
        Clock for_all, for_block;
        uint32_t first_thread;  // of that block
    };

    bool is_acquired(const Access& access) const;
    uint32_t tick();

    const unsigned block_size_;
    uint32_t now_ = 1, first_ = 0, thread_ = 0, rank_ = 0;
    uint32_t barrier_ = 0, warps_[1024 / warp_size] = {};
    bool uses_clocks_ = false;
    View* view_ = nullptr;
    std::vector<View> views_;
    View named_[cpu::named_barrier_count] = {};  // what the warps that have arrived at each know
    std::unordered_map<size_t, Mailbox> mailboxes_[2];  // in global and in shared memory
};

}  // namespace cubepack::sanitizer
