// The kernel's memory, and for each byte that it has touched, who did so.
#pragma once

#include <stdlib.h>

#include <map>
#include <memory>

#include "inlining.h"
#include "order.h"
#include "sanitizer.h"

namespace cubepack::sanitizer {

enum Plane { READS, WRITES, ATOMIC_READS, ATOMIC_WRITES, PLANES };

// Of the accesses that nothing orders, the two that are furthest apart. Whatever barrier or warp operation
// comes later, if it leaves any of them unordered, it leaves one of these.
struct Cell {
    Access first, second;

    std::array<Access*, 2> both() { return {&first, &second}; }
    bool has(uint32_t thread) const {
        return (first.time && first.thread == thread) || (second.time && second.thread == thread);
    }

    template <bool clocks = true> INLINE void add(const Access& access, const Order& order) {
        // The commonest case, where a block's threads share a value: the two here are as recent, and as far apart.
        if (first.time == access.time && second.time == access.time && order.are_warps_apart(first, second)) return;
        if (order.is_past<clocks>(first)) {
            first = access;
            if (order.is_past<clocks>(second)) second.time = 0;
        } else if (!order.is_further(second, first) || order.is_past<clocks>(second)) {
            second = access;
        }
    }
};

// A cell stands for 2^shift bytes: as many as the page's narrowest access allows.
struct Page {
    static constexpr size_t bytes = 1024;

    unsigned shift;
    Cell* planes[PLANES];  // each is allocated on first use

    size_t cell_count() const { return bytes >> shift; }
};

// Who did something, and where.
struct Witness {
    uint32_t thread, site;
    const char* action;
};

struct Region : Extent {
    Page** pages = nullptr;
    std::vector<Page*> used;
    bool written = false;
    unsigned member = 0;  // of shared memory: the block of the gang that has it
    Witness exit{};       // of that block, if it has ended

    Page*& page_at(size_t address) const { return pages[address / Page::bytes - start / Page::bytes]; }
    bool holds(size_t address, size_t bytes) const { return address - start < size && bytes <= start + size - address; }
};

// Throws std::length_error rather than grow past its limit.
class Shadow {
public:
    explicit Shadow(size_t limit) : room_(limit) {}
    Shadow(const Shadow&) = delete;
    ~Shadow();

    Region& add(const Extent& extent, unsigned member = 0);
    Region* find(size_t address);
    // A new region of global memory around an address that is in none.
    Region& adopt(size_t address);
    const std::map<size_t, Region>& regions() const { return regions_; }
    const std::vector<Region*>& shared() const { return shared_; }
    // Poisons shared memory, and forgets who touched it.
    void reset_shared();

    // With `plane` allocated, and cells of 2^shift bytes or fewer.
    INLINE Page& page(Region& region, size_t address, unsigned shift, Plane plane) {
        Page*& page = region.page_at(address);
        if (!page || page->shift > shift || !page->planes[plane]) prepare(region, page, shift, plane);
        return *page;
    }

private:
    void prepare(Region& region, Page*& page, unsigned shift, Plane plane);
    Cell* new_cells(size_t count);

    size_t room_;
    std::map<size_t, Region> regions_;
    std::vector<Region*> shared_;
};

}  // namespace cubepack::sanitizer
