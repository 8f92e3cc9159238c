// Numbers the places in a kernel: a return address, together with the calls that led to it.
#pragma once

#include <stdint.h>

#include <map>
#include <vector>

#include "inlining.h"

namespace cubepack::sanitizer {

struct Page;
struct Region;

class Sites {
public:
    static constexpr uint32_t root = 0;

    struct alignas(64) Recent {
        const void* address;
        uint32_t parent, site;
        Region* region;  // that it last touched, or null
        // The page of its last usual read, and which of the page's bytes that region has.
        const Page* page;
        size_t start, size;

        bool is(const void* at, uint32_t below) const { return address == at && parent == below; }
    };

    INLINE Recent& at(const void* address, uint32_t parent) {
        Recent& recent = slot(address, parent);
        if (!recent.is(address, parent)) recall(recent, address, parent);
        return recent;
    }

    // It may hold another place.
    Recent& slot(const void* address, uint32_t parent) {
        return recent_[(reinterpret_cast<size_t>(address) / 4 + parent * 129) % recent_count];
    }

    uint32_t parent_of(uint32_t site) const { return places_[site].second; }

    std::vector<size_t> calls(uint32_t site) const {
        std::vector<size_t> addresses;
        for (; site != root; site = parent_of(site)) addresses.push_back(places_[site].first);
        return addresses;
    }

private:
    using Place = std::pair<size_t, uint32_t>;
    static constexpr size_t recent_count = 1024;

    __attribute__((noinline)) void recall(Recent& recent, const void* address, uint32_t parent) {
        auto [found, is_new] = numbers_.try_emplace({reinterpret_cast<size_t>(address), parent}, places_.size());
        if (is_new) places_.push_back(found->first);
        recent = {address, parent, found->second, nullptr, nullptr, 0, 0};
    }

    Recent recent_[recent_count] = {};
    std::vector<Place> places_{{0, root}};
    std::map<Place, uint32_t> numbers_;
};

}  // namespace cubepack::sanitizer
