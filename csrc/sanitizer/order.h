// Which earlier accesses are sure to be over before the running thread's next, on any GPU.
//
// Threads run one at a time, so one counter dates every access. It ticks at each synchronization. A barrier or a
// warp operation then only notes the time; vector clocks come into play once a thread has passed a fence or
// any other kind of barrier, or when several blocks are alive.
#pragma once

#include <deque>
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

    // Asynchronous work is an agent of its own. A cp.async has this bit in its thread and a time that is never past.
    static constexpr uint32_t copying = 1u << 30, unfinished = UINT32_MAX;
    // Other work has its stream's number with both these bits, and as its time its own number with the top bit.
    static constexpr uint32_t in_stream = 3u << 26, stream_time = 1u << 31;

    uint32_t site() const { return place & ~mark; }
    bool is_copy() const { return thread & copying; }
    bool is_in_stream() const { return (thread & in_stream) == in_stream; }
};

// What a thread knows to be over, or hands on.
struct Past {
    Clock seen;
    Clock proxied;  // the part that a proxy fence has since made visible to bulk copies and wgmma

    void join(const Past& other) { seen.join(other.seen), proxied.join(other.proxied); }
    bool operator==(const Past& other) const { return seen == other.seen && proxied == other.proxied; }
};

class Order {
public:
    explicit Order(unsigned block_size) : block_size_(block_size) {}

    // Each live block has a place among the members of its gang.
    void start_block(unsigned member, uint32_t block);
    void resume_block(unsigned member);
    void switch_to(unsigned rank) { rank_ = rank, thread_ = first_ + rank, view_ = &block_->views[rank]; }
    // For a kernel that loops over elements, whose threads come in any order and never wait.
    void start_thread(uint32_t block, unsigned rank);

    uint32_t thread() const { return thread_; }
    uint32_t first_thread() const { return first_; }
    uint32_t now() const { return now_; }
    bool has_fenced() const { return bool(view_->released_to_block.seen); }

    bool was_released(size_t address, bool shared) const { return mailboxes_[shared].count(address); }
    bool is_in_block(const Access& access) const { return access.thread - first_ < block_size_; }
    bool uses_clocks() const { return uses_clocks_; }
    void use_clocks() { uses_clocks_ = true; }

    // Without `clocks` it makes no call, and is right only until they are in use.
    template <bool clocks = true> INLINE bool is_past(const Access& access) const {
        if (access.time == now_) return access.thread == thread_;  // nothing has synchronized since
        uint32_t rank = access.thread - first_;
        if (__builtin_expect(rank < block_size_ && access.time <= barrier_, true)) return true;
        if (!access.time || access.thread == thread_) return true;
        if (rank < block_size_ && (rank ^ rank_) < warp_size &&
            access.time <= std::max(block_->warps[rank / warp_size], view_->lanes[rank % warp_size]))
            return true;
        return clocks && view_->acquired.seen && covers(view_->acquired.seen, access);
    }

    bool is_proxied(const Access& access) const { return covers(view_->acquired.proxied, access); }
    bool covers(const Clock& clock, const Access& access) const;
    // What any thread of the running block has learned of others.
    Clock known_to_block() const;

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
    void pass_proxy_fence();
    void acquire(size_t address, bool shared);
    void release(size_t address, bool shared);

    // For barriers that keep a Past of their own: all that is before the running thread, and telling it more.
    Past own_past();
    void learn(const Past& past) { uses_clocks_ = true, view_->acquired.join(past); }
    void learn_of(const Access& work) { uses_clocks_ = true, view_->acquired.seen.advance(work.thread, work.time); }

private:
    // What one thread knows, beyond the barriers that its block and its whole warp have passed.
    struct View {
        uint32_t lanes[warp_size];
        Past acquired;
        Past released, released_to_block;  // what fences have made ready for its next atomic write to hand on

        void join_clocks(const View& other);
        bool has_same_clocks(const View& other) const {
            return acquired == other.acquired && released == other.released &&
                   released_to_block == other.released_to_block;
        }
    };

    struct Block {
        uint32_t first_thread, barrier, warps[1024 / warp_size];  // the last two are times
        std::vector<View> views;
        View named[cpu::named_barrier_count];  // what the warps that have arrived at each barrier know
    };

    // What an atomic read of one address learns.
    struct Mailbox {
        Past for_all, for_block;
        uint32_t first_thread;  // of that block
    };

    uint32_t tick();

    const unsigned block_size_;
    uint32_t now_ = 1, thread_ = 0, rank_ = 0;
    uint32_t first_ = 0, barrier_ = 0;  // the running block's, kept at hand
    bool uses_clocks_ = false;
    View* view_ = nullptr;
    Block* block_ = nullptr;
    std::deque<Block> blocks_;
    std::unordered_map<size_t, Mailbox> mailboxes_[2];  // in global and in shared memory
};

}  // namespace cubepack::sanitizer
