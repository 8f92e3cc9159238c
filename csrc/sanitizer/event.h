// What the checkers are told. Each access goes to Bounds, and if it may happen, to Races and to Profile.
#pragma once

#include "shadow.h"

namespace cubepack::sanitizer {

struct Event {
    Plane plane;
    bool uses_value;  // it reads what was there, as a read and most atomics do
    size_t address, size;
    uint32_t thread, site;
    Region* region;  // that holds it; until Bounds has seen it, only a guess, or null

    bool writes() const { return plane == WRITES || plane == ATOMIC_WRITES; }
};

}  // namespace cubepack::sanitizer
