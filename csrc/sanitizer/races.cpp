#include "races.h"

#include <string.h>

namespace cubepack::sanitizer {

template <class Work> void Races::for_each_cell(const Event& event, Work work) {
    for (size_t at = event.address; at < event.address + event.size;) {
        Page& page = *event.region->page_at(at);
        work(page, at % Page::bytes >> page.shift, at);
        at += size_t(1) << page.shift;
    }
}

void Races::mark_volatile(const Event& read) {
    for_each_cell(read, [&](Page& page, size_t index, size_t) {
        for (Access* each : page.planes[ATOMIC_READS][index].both())
            if (each->place == read.site) each->place |= Access::is_volatile;
    });
}

void Races::expect_polling(const Event& write) {
    for_each_cell(write, [&](Page& page, size_t index, size_t address) {
        if (!page.planes[ATOMIC_READS]) return;
        for (const Access* read : page.planes[ATOMIC_READS][index].both()) {
            if (read->place & Access::is_volatile && order_.is_in_block(*read) && !order_.is_past(*read))
                report(*read, ATOMIC_READS, access_of(write), ATOMIC_WRITES, address, size_t(1) << page.shift);
        }
    });
}

void Races::forget_tries(const Event& swap) {
    for_each_cell(swap, [&](Page& page, size_t index, size_t) {
        if (!page.planes[ATOMIC_READS]) return;
        for (Access* read : page.planes[ATOMIC_READS][index].both())
            if (read->thread == swap.thread) read->time = 0;
    });
}

// So the last thread to take a ticket may reset the counter. Whoever else does is compared with this atomic, which
// must therefore be on record. Where a fence came first, as in a last block, it stands for the earlier ones altogether.
void Races::observe(const Event& atomic) {
    const bool replaces = atomic.writes() && order_.was_released(atomic.address, atomic.region->space == SHARED);
    for_each_cell(atomic, [&](Page& page, size_t index, size_t) {
        if (!page.planes[ATOMIC_WRITES]) return;
        Cell& own = page.planes[atomic.plane][index];
        if (replaces) own = {access_of(atomic), {}};
        if (!own.has(atomic.thread)) own.second = access_of(atomic);
        for (Access* write : page.planes[ATOMIC_WRITES][index].both())
            if (write->thread != atomic.thread) write->place |= Access::observed;
    });
}

void Races::begin_copy(const Event& half) {
    const Access copy{half.thread | Access::copying, Access::unfinished, half.site};
    for_each_cell(half, [&](Page& page, size_t index, size_t) {
        Cell& cell = page.planes[half.plane][index];
        (cell.first.thread == half.thread ? cell.first : cell.second) = copy;
    });
}

void Races::end_copy(const Event& half, Access finisher) {
    finisher.place = half.site;
    for_each_cell(half, [&](Page& page, size_t index, size_t) {
        for (Access* each : page.planes[half.plane][index].both())
            if (each->thread == (half.thread | Access::copying) && each->site() == half.site) *each = finisher;
    });
}

bool Races::uses_async_proxy(const Access& access) const {
    if (!access.is_in_stream()) return false;
    return streams_[access].kind != AsyncWork::remote_store && streams_[access].kind != AsyncWork::tracked_copy;
}

bool Races::lacks_proxy_fence(const Access& write) const {
    return !uses_async_proxy(write) && !order_.is_proxied(write);
}

// It comes after whatever its thread does, and after the earlier work of its stream.
void Races::see_async(const Event& event, Access agent) {
    agent.place = event.site;
    if (event.region->exit.action) report_use_after_exit(event, agent);
    const unsigned shift = __builtin_ctzl(event.address | event.size | 8);
    const bool needs_fence = uses_async_proxy(agent);
    // Neighbouring cells mostly have the same past, so the last access that was in order is not judged again.
    Access cleared[PLANES][2] = {};
    bool written = false;
    for (size_t at = event.address; at < event.address + event.size;) {
        Page& page = shadow_.page(*event.region, at, shift, event.plane);
        const size_t index = at % Page::bytes >> page.shift, size = size_t(1) << page.shift;
        bool is_over[PLANES][2] = {};
        for (const Plane plane : {READS, WRITES, ATOMIC_READS, ATOMIC_WRITES}) {
            const bool wrote = plane == WRITES || plane == ATOMIC_WRITES;
            const bool both_atomic = event.plane == ATOMIC_WRITES && (plane == ATOMIC_READS || plane == ATOMIC_WRITES);
            const bool conflicts = (wrote || event.writes()) && !both_atomic;
            for (int slot = 0; slot < 2 && page.planes[plane] && (conflicts || plane == event.plane); ++slot) {
                const Access& earlier = *page.planes[plane][index].both()[slot];
                Access& known = cleared[plane][slot];
                written |= wrote && earlier.time;
                is_over[plane][slot] = true;
                if (!earlier.time || earlier.thread == agent.thread) continue;
                if (earlier.thread == known.thread && earlier.time == known.time) continue;
                if (!(is_over[plane][slot] = order_.is_past(earlier))) {
                    if (conflicts) report(earlier, plane, agent, event.plane, at, size);
                } else if (conflicts && wrote && needs_fence && lacks_proxy_fence(earlier)) {
                    findings_.add_race(witness_of(earlier, plane), plane, witness_of(agent, event.plane), event.plane,
                                       at, size, "No fence.proxy.async lies between them.");
                } else {
                    known = earlier;
                }
            }
        }
        Cell& own = page.planes[event.plane][index];
        if (is_over[event.plane][1]) own.second.time = 0;
        (is_over[event.plane][0] ? own.first : own.second) = agent;
        at += size;
    }
    if (event.uses_value && event.region->unwritten && !written) findings_.add_access("uninitialized", event);
}

void Races::see_exit(unsigned member, Witness exit) {
    const Clock known = order_.known_to_block();
    for (Region* region : shadow_.shared()) {
        if (region->member != member) continue;
        region->exit = exit;
        for (size_t start = region->start / Page::bytes * Page::bytes; start < region->start + region->size;
             start += Page::bytes) {
            const Page* page = region->page_at(start);
            for (const Plane plane : {READS, WRITES, ATOMIC_READS, ATOMIC_WRITES}) {
                for (size_t index = 0; page && page->planes[plane] && index < page->cell_count(); ++index) {
                    const size_t address = start + (index << page->shift);
                    for (const Access* each : page->planes[plane][index].both()) {
                        if (!each->time || each->is_copy() || order_.is_in_block(*each)) continue;
                        // Whoever starts a copy on an mbarrier is answered for by that copy.
                        if (plane == ATOMIC_READS && mbarriers_.count(address & -8)) continue;
                        const Event use{plane, false, address, size_t(1) << page->shift, 0, 0, region};
                        if (!order_.covers(known, *each)) report_use_after_exit(use, *each);
                    }
                }
            }
        }
    }
}

void Races::report_use_after_exit(Event event, Access access) {
    const char* missing = access.is_in_stream()
        ? "The block that has this memory may exit first, and so must wait for that work."
        : "The block that has this memory may exit first. A barrier of the cluster must come before its end.";
    findings_.add_race(event.region->exit, WRITES, witness_of(access, event.plane), WRITES, event.address, event.size,
                       missing);
}

void Races::conflict(const Access& earlier, Plane its, const Access& later, Plane ours, size_t address, size_t size) {
    if (its == ATOMIC_WRITES && ours == WRITES && earlier.place & Access::observed) return;
    const bool may_be_same = its == WRITES && ours == WRITES && !(earlier.place & Access::varied);
    if (may_be_same && !earlier.is_in_stream()) watch(earlier, later, address, size);
    else report(earlier, its, later, ours, address, size);
}

Witness Races::witness_of(const Access& access, Plane plane) const {
    if (access.is_in_stream())
        return {streams_[access].thread, access.site(), streams_[access].kind == AsyncWork::wgmma ? "wgmma" : "copy"};
    return {access.thread & ~Access::copying, access.site(), access.is_copy() ? "copy" : action_of(plane)};
}

const char* Races::what_is_missing(const Access& earlier, Plane its, const Access& later, Plane ours,
                                   size_t address) const {
    if (earlier.is_copy())
        return "The copy is asynchronous, and no wait for it lies between them: its thread must commit it, and then "
               "wait for its group.";
    if (earlier.is_in_stream()) {
        switch (streams_[earlier].kind) {
        case AsyncWork::store_source:
            return "The copy is asynchronous, and no cp.async.bulk.wait_group.read for it lies between them.";
        case AsyncWork::store_target:
            return "The copy is asynchronous, and no cp.async.bulk.wait_group for it, without .read, lies between "
                   "them.";
        case AsyncWork::wgmma:
            return "wgmma is asynchronous. A wgmma.wait_group for it must lie between them, and for another thread, "
                   "then a barrier or a wait for the mbarrier that releases it.";
        default:
            return "The copy is asynchronous, and no wait for its phase of the mbarrier lies between them.";
        }
    }
    if (later.is_in_stream())
        return "No barrier lies between them, and no arrival on an mbarrier followed by a wait for that phase.";
    if (mbarriers_.count(address & -8))
        return "An mbarrier is used before its initialization is visible, or after its memory is taken for something "
               "else: a barrier must lie between them.";
    if (earlier.thread / block_size_ != later.thread / block_size_)
        return "They are in different blocks, which only __threadfence() and an atomic whose result is used can order, "
               "or a barrier of their cluster or grid.";
    if (its == ATOMIC_READS && ours == ATOMIC_WRITES)
        return "No barrier lies between them, and a fence waits for nobody.";
    return "No barrier lies between them.";
}

void Races::report(const Access& earlier, Plane its, const Access& later, Plane ours, size_t address, size_t size) {
    findings_.add_race(witness_of(earlier, its), its, witness_of(later, ours), ours, address, size,
                       what_is_missing(earlier, its, later, ours, address));
}

void Races::watch(const Access& earlier, const Access& later, size_t address, size_t size) {
    uint64_t before = 0;
    memcpy(&before, reinterpret_cast<const void*>(address), size);
    overwrites_.push_back({address, size, before, earlier, later});
}

void Races::compare_overwrites() {
    for (const auto& [address, size, before, earlier, later] : overwrites_) {
        if (memcmp(&before, reinterpret_cast<const void*>(address), size) == 0) continue;
        if (earlier.thread != later.thread) {
            report(earlier, WRITES, later, WRITES, address, size);
            continue;
        }
        Page& page = shadow_.page(*shadow_.find(address), address, __builtin_ctzl(size), WRITES);
        Cell& cell = page.planes[WRITES][address % Page::bytes >> page.shift];
        for (Access* each : cell.both())
            if (each->thread == later.thread) each->place |= Access::varied;
    }
    overwrites_.clear();
}

}  // namespace cubepack::sanitizer
