#include "order.h"

#include <stdexcept>
#include <utility>

namespace cubepack::sanitizer {
namespace {

// A clock's key is a thread's number, which has 26 bits. These mark it as the first of a warp or a block.
constexpr uint32_t whole_warp = 1u << 26, whole_block = 1u << 27;

}  // namespace

void Order::View::join_clocks(const View& other) {
    acquired.join(other.acquired);
    released.join(other.released);
    released_to_block.join(other.released_to_block);
}

uint32_t Order::tick() {
    if (now_ + 1 == Access::stream_time) throw std::length_error("too many synchronizations");
    return now_++;
}

// Times noted in earlier blocks are before all of this one's accesses, so they can stay.
void Order::start_block(unsigned member, uint32_t block) {
    if (member == blocks_.size()) blocks_.emplace_back().views.resize(block_size_);
    blocks_[member].first_thread = block * block_size_;
    resume_block(member);
    if (!uses_clocks_) return;
    std::fill(block_->views.begin(), block_->views.end(), View{});
    std::fill(std::begin(block_->named), std::end(block_->named), View{});
    if (member == 0) mailboxes_[1].clear();
}

void Order::resume_block(unsigned member) {
    tick();
    block_ = &blocks_[member];
    first_ = block_->first_thread, barrier_ = block_->barrier;
    switch_to(0);
}

void Order::start_thread(uint32_t block, unsigned rank) {
    block_->first_thread = first_ = block * block_size_;
    switch_to(rank);
    if (uses_clocks_) *view_ = {};
}

bool Order::covers(const Clock& clock, const Access& access) const {
    if (access.time <= clock.at(access.thread)) return true;
    if (access.is_in_stream()) return false;
    uint32_t rank = access.thread % block_size_;
    return access.time <= clock.at(whole_block | (access.thread - rank)) ||
           access.time <= clock.at(whole_warp | (access.thread - rank % warp_size));
}

Clock Order::known_to_block() const {
    Clock all;
    for (const View& view : block_->views) all.join(view.acquired.seen);
    return all;
}

void Order::pass_barrier() {
    block_->barrier = barrier_ = tick();
    if (!uses_clocks_) return;
    View all{};
    const View* last = nullptr;  // most threads have what their neighbours have, and joining that again is slow
    for (const View& view : block_->views)
        if (!last || !view.has_same_clocks(*last)) all.join_clocks(*(last = &view));
    std::fill(block_->views.begin(), block_->views.end(), all);
}

void Order::pass_warp_operation(unsigned warp, unsigned lanes) {
    uint32_t time = tick();
    if (lanes == ~0u) block_->warps[warp] = time;
    if (lanes == ~0u && !uses_clocks_) return;
    View all{};
    View* views = &block_->views[warp * warp_size];
    for (unsigned rest = lanes; rest; rest &= rest - 1) {
        const View& view = views[__builtin_ctz(rest)];
        all.join_clocks(view);
        if (lanes == ~0u) continue;
        for (unsigned lane = 0; lane < warp_size; ++lane) all.lanes[lane] = std::max(all.lanes[lane], view.lanes[lane]);
        all.lanes[__builtin_ctz(rest)] = time;
    }
    for (unsigned rest = lanes; rest; rest &= rest - 1) views[__builtin_ctz(rest)] = all;
}

void Order::arrive_at_named_barrier(unsigned number, unsigned warp, unsigned lanes) {
    uses_clocks_ = true;
    for (; lanes; lanes &= lanes - 1)
        block_->named[number].join_clocks(block_->views[warp * warp_size + __builtin_ctz(lanes)]);
    block_->named[number].acquired.seen.advance(whole_warp | (first_ + warp * warp_size), tick());
}

void Order::open_named_barrier(unsigned number, unsigned warps) {
    const View all = std::exchange(block_->named[number], {});
    for (; warps; warps &= warps - 1) {
        const unsigned first = __builtin_ctz(warps) * warp_size;
        for (unsigned rank = first; rank < std::min(first + warp_size, block_size_); ++rank)
            block_->views[rank].join_clocks(all);
    }
}

Past Order::own_past() {
    uses_clocks_ = true;
    uint32_t first_lane = thread_ - rank_ % warp_size;
    Past past = view_->acquired;
    past.seen.advance(thread_, tick());
    past.seen.advance(whole_block | first_, barrier_);
    past.seen.advance(whole_warp | first_lane, block_->warps[rank_ / warp_size]);
    for (unsigned lane = 0; lane < warp_size; ++lane)
        if (view_->lanes[lane]) past.seen.advance(first_lane + lane, view_->lanes[lane]);
    return past;
}

void Order::pass_fence(bool whole_device) {
    const Past past = own_past();
    view_->released_to_block.join(past);
    if (whole_device) view_->released.join(past);
}

// It may lie anywhere between a write and the work that reads it: in the writer's thread, or in a later one.
void Order::pass_proxy_fence() { view_->acquired.proxied.join(own_past().seen); }

// No fence is asked of the reader: NVIDIA's own last-block reduction has none.
void Order::acquire(size_t address, bool shared) {
    if (!uses_clocks_) return;
    auto found = mailboxes_[shared].find(address);
    if (found == mailboxes_[shared].end()) return;
    view_->acquired.join(found->second.for_all);
    if (found->second.first_thread == first_) view_->acquired.join(found->second.for_block);
}

void Order::release(size_t address, bool shared) {
    if (!has_fenced()) return;
    Mailbox& mailbox = mailboxes_[shared][address];
    if (mailbox.first_thread != first_) mailbox.for_block = {};
    mailbox.first_thread = first_;
    mailbox.for_all.join(view_->released);
    mailbox.for_block.join(view_->released_to_block);
}

}  // namespace cubepack::sanitizer
