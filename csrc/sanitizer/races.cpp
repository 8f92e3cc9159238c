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

// From here on it counts as done by the thread that waited, so others still need a barrier.
void Races::end_copy(const Event& half) {
    for_each_cell(half, [&](Page& page, size_t index, size_t) {
        for (Access* each : page.planes[half.plane][index].both())
            if (each->thread == (half.thread | Access::copying) && each->site() == half.site) *each = access_of(half);
    });
}

void Races::conflict(const Access& earlier, Plane its, const Access& later, Plane ours, size_t address, size_t size) {
    if (its == ATOMIC_WRITES && ours == WRITES && earlier.place & Access::observed) return;
    if (its == WRITES && ours == WRITES && !(earlier.place & Access::varied)) watch(earlier, later, address, size);
    else report(earlier, its, later, ours, address, size);
}

void Races::report(const Access& earlier, Plane its, const Access& later, Plane ours, size_t address, size_t size) {
    const char* missing = "No barrier lies between them.";
    if (earlier.is_copy())
        missing = "The copy is asynchronous, and no wait for it lies between them: its thread must commit it, and then "
                  "wait for its group.";
    else if (earlier.thread / block_size_ != later.thread / block_size_)
        missing = "They are in different blocks, which only __threadfence() and an atomic whose result is used can "
                  "order.";
    else if (its == ATOMIC_READS && ours == ATOMIC_WRITES)
        missing = "No barrier lies between them, and a fence waits for nobody.";
    findings_.add_race(earlier, its, later, ours, address, size, missing);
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
