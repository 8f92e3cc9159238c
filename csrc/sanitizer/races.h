// Compares each access with those before it, which shows races and reads of what nothing has written.
#pragma once

#include "inlining.h"
#include "findings.h"
#include "order.h"
#include "shadow.h"
#include "streams.h"

namespace cubepack::sanitizer {

class Races {
public:
    Races(Shadow& shadow, Order& order, const Streams& streams, Findings& findings, unsigned block_size)
        : shadow_(shadow), order_(order), streams_(streams), findings_(findings), block_size_(block_size) {}

    template <Plane plane> INLINE void see(const Event& event) {
        const size_t address = event.address, size = event.size;
        const unsigned shift = __builtin_ctzl(address | size | 8);
        const Access access{event.thread, order_.now(), event.site};
        Region& region = *event.region;
        if (region.exit.action) report_use_after_exit(event, access);
        bool all_written = true, some_written = false;
        size_t at = address;
        do {
            Page& page = shadow_.page(region, at, shift, plane);
            bool written = touch_cell<plane>(page, at, access);
            all_written &= written, some_written |= written;
            at += size_t(1) << page.shift;
        } while (at < address + size);
        // A wide access may be of a struct with padding, so it is enough that some of it was written.
        if (event.uses_value && region.unwritten && !(size <= 4 ? all_written : some_written))
            findings_.add_access("uninitialized", event);
    }

    // As `see`, for the commonest read: of one cell, with nothing wrong. Else it does nothing and returns false.
    INLINE bool see_usual_read(const Region& region, const Page* page, size_t address, size_t size, uint32_t site) {
        if (size != size_t(1) << page->shift || address & (size - 1)) return false;
        if (!page->planes[READS] || page->planes[ATOMIC_WRITES] || order_.uses_clocks()) return false;
        const size_t index = address % Page::bytes >> page->shift;
        if (const Cell* writes = page->planes[WRITES]; writes && writes[index].first.time) {
            if (!order_.is_past<false>(writes[index].first) || writes[index].second.time) return false;
        } else if (region.unwritten) {
            return false;
        }
        page->planes[READS][index].add<false>({order_.thread(), order_.now(), site}, order_);
        return true;
    }

    // As `see`, for an access that asynchronous work makes at some time from now until it is done.
    void see_async(const Event& event, Access agent);
    // The running block has ended, so nobody may still be using its shared memory.
    void see_exit(unsigned member, Witness exit);
    // From now on a race on these bytes is put in an mbarrier's terms.
    void note_mbarrier(size_t address) { mbarriers_.insert(address); }

    // These say more about an event that `see` has had.

    // The read was a volatile one.
    void mark_volatile(const Event& read);
    // The write was a volatile one after a fence. Volatile reads of its block that came too early should be polling.
    void expect_polling(const Event& write);
    // The atomicCAS succeeded, so its thread's tries are no longer reads of their own.
    void forget_tries(const Event& swap);
    // Its thread used the value, and so knows that the atomic writes before it are over.
    void observe(const Event& atomic);
    // The access is an asynchronous copy's, and goes on from now until `end_copy`.
    void begin_copy(const Event& half);
    // From then on it counts as done by `finisher`, at that one's time.
    void end_copy(const Event& half, Access finisher);

    // A write is announced before it happens. This looks at what the last one stored.
    INLINE void settle() {
        if (!overwrites_.empty()) compare_overwrites();
    }

private:
    // A write that matters only if it changes the bytes.
    struct Overwrite {
        size_t address, size;
        uint64_t before;
        Access earlier, later;
    };

    template <Plane plane> INLINE bool touch_cell(Page& page, size_t address, Access access) {
        constexpr bool writes = plane == WRITES || plane == ATOMIC_WRITES, plain = plane == READS || plane == WRITES;
        const size_t index = address % Page::bytes >> page.shift, size = size_t(1) << page.shift;
        auto against = [&](Plane other, bool conflicts) INLINE {
            if (!page.planes[other]) return false;
            const Cell& cell = page.planes[other][index];
            if (conflicts && !order_.is_past(cell.first)) conflict(cell.first, other, access, plane, address, size);
            if (conflicts && !order_.is_past(cell.second)) conflict(cell.second, other, access, plane, address, size);
            return cell.first.time != 0;
        };
        bool written = against(WRITES, true);
        written |= against(ATOMIC_WRITES, plain);
        if (writes) against(READS, true), against(ATOMIC_READS, plain);
        Cell& own = page.planes[plane][index];
        if (plane == WRITES) {
            const Access& last = own.second.thread == access.thread && own.second.time ? own.second : own.first;
            if (last.thread == access.thread && last.time == access.time) {
                access.place |= last.place & Access::varied;
                if (!(last.place & Access::varied) && last.place != access.place) watch(last, access, address, size);
            }
        }
        own.add(access, order_);
        return written;
    }

    Access access_of(const Event& event) const { return {event.thread, order_.now(), event.site}; }
    // Calls `work(page, index, address)` for the event's cells.
    template <class Work> void for_each_cell(const Event& event, Work work);
    void conflict(const Access& earlier, Plane its, const Access& later, Plane ours, size_t address, size_t size);
    void report(const Access& earlier, Plane its, const Access& later, Plane ours, size_t address, size_t size);
    Witness witness_of(const Access& access, Plane plane) const;
    const char* what_is_missing(const Access& earlier, Plane its, const Access& later, Plane ours,
                                size_t address) const;
    bool uses_async_proxy(const Access& access) const;
    bool lacks_proxy_fence(const Access& write) const;
    void report_use_after_exit(Event event, Access access);
    void watch(const Access& earlier, const Access& later, size_t address, size_t size);
    void compare_overwrites();

    Shadow& shadow_;
    Order& order_;
    const Streams& streams_;
    Findings& findings_;
    const unsigned block_size_;
    std::vector<Overwrite> overwrites_;
    std::set<size_t> mbarriers_;
};

}  // namespace cubepack::sanitizer
