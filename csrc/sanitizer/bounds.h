// Checks that each access lies inside memory that the kernel may touch.
#pragma once

#include "event.h"
#include "findings.h"
#include "inlining.h"

namespace cubepack::sanitizer {

class Bounds {
public:
    Bounds(Shadow& shadow, Findings& findings, bool any_address)
        : shadow_(shadow), findings_(findings), any_address_(any_address) {}

    // Sets the event's region. Returns false, with a finding, if the access must not happen.
    INLINE bool see(Event& event) {
        if (!event.region || !event.region->holds(event.address, event.size))
            event.region = region_of(event.address, event.size);
        if (!event.region || (event.region->mask && is_in_gap(event)))
            return findings_.add_access("out-of-bounds", event), false;
        if (event.writes() && event.region->read_only)
            return findings_.add_access("out-of-bounds", event, "It is an input, which may only be read."), false;
        return true;
    }

private:
    Region* region_of(size_t address, size_t size);
    static bool is_in_gap(Event event);

    Shadow& shadow_;
    Findings& findings_;
    const bool any_address_;
};

}  // namespace cubepack::sanitizer
