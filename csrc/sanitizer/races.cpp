#include "races.h"

#include <string.h>

namespace cubepack::sanitizer {

void Races::conflict(const Access& earlier, Plane its, const Access& later, Plane ours, size_t address, size_t size) {
    if (its == WRITES && ours == WRITES && !(earlier.place & Access::varied)) watch(earlier, later, address, size);
    else report(earlier, its, later, ours, address, size);
}

void Races::report(const Access& earlier, Plane its, const Access& later, Plane ours, size_t address, size_t size) {
    const char* missing = "No barrier lies between them.";
    if (earlier.thread / block_size_ != later.thread / block_size_)
        missing = "They are in different blocks, which only __threadfence() and an atomic can order.";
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
        for (Access* each : {&cell.first, &cell.second})
            if (each->thread == later.thread) each->place |= Access::varied;
    }
    overwrites_.clear();
}

}  // namespace cubepack::sanitizer
