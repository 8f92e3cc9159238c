#include "shadow.h"

#include <string.h>

#include <stdexcept>

namespace cubepack::sanitizer {
namespace {

constexpr size_t adopted_bytes = 64 * 1024;
constexpr int poison = 0xff;  // as in checked mode

template <class Item> Item* zeroed(size_t count) {
    if (void* items = calloc(count, sizeof(Item))) return static_cast<Item*>(items);
    throw std::bad_alloc();
}

}  // namespace

Shadow::~Shadow() {
    for (auto& [start, region] : regions_) {
        for (Page* page : region.used) {
            for (Cell* plane : page->planes) free(plane);
            free(page);
        }
        free(region.pages);
    }
}

Region& Shadow::add(const Extent& extent, unsigned member) {
    auto [place, is_new] = regions_.try_emplace(extent.start);
    Region& region = place->second;
    if (!is_new) return region;
    static_cast<Extent&>(region) = extent;
    region.member = member;
    if (extent.space != PRIVATE) region.pages = zeroed<Page*>(extent.size / Page::bytes + 2);
    if (extent.space == SHARED) {
        shared_.push_back(&region);
        memset(reinterpret_cast<void*>(region.start), poison, region.size);
    }
    return region;
}

Region* Shadow::find(size_t address) {
    auto next = regions_.upper_bound(address);
    if (next == regions_.begin()) return nullptr;
    Region& region = std::prev(next)->second;
    return region.holds(address, 1) ? &region : nullptr;
}

Region& Shadow::adopt(size_t address) {
    size_t start = address - address % adopted_bytes, stop = start + adopted_bytes;
    auto next = regions_.upper_bound(address);
    if (next != regions_.end()) stop = std::min(stop, next->first);
    if (next != regions_.begin()) start = std::max(start, std::prev(next)->first + std::prev(next)->second.size);
    return add({start, stop - start, 0, GLOBAL, false});
}

void Shadow::reset_shared() {
    for (Region* region : shared_) {
        region->exit = {};
        if (region->written) memset(reinterpret_cast<void*>(region->start), poison, region->size);
        for (Page* page : region->used)
            for (Cell* plane : page->planes)
                if (plane) std::fill_n(plane, page->cell_count(), Cell{});
    }
}

void Shadow::prepare(Region& region, Page*& page, unsigned shift, Plane plane) {
    if (!page) {
        region.used.push_back(page = zeroed<Page>(1));
        page->shift = shift;
    }
    if (page->shift > shift) {
        for (Cell*& coarse : page->planes) {
            if (!coarse) continue;
            Cell* fine = new_cells(Page::bytes >> shift);
            for (size_t k = 0; k < Page::bytes >> shift; ++k) fine[k] = coarse[k >> (page->shift - shift)];
            free(coarse);
            room_ += page->cell_count() * sizeof(Cell);
            coarse = fine;
        }
        page->shift = shift;
    }
    if (!page->planes[plane]) page->planes[plane] = new_cells(page->cell_count());
}

Cell* Shadow::new_cells(size_t count) {
    if (count * sizeof(Cell) > room_) throw std::length_error("too much shadow memory");
    room_ -= count * sizeof(Cell);
    return zeroed<Cell>(count);
}

}  // namespace cubepack::sanitizer
