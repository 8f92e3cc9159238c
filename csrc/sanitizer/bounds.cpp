#include "bounds.h"

#include <string.h>

namespace cubepack::sanitizer {

Region* Bounds::region_of(size_t address, size_t size) {
    Region* region = shadow_.find(address);
    if (!region && any_address_) region = &shadow_.adopt(address);
    if (!region || region->holds(address, size)) return region;
    static Region unchecked{};  // for an access that spans two adopted regions
    return any_address_ && region->space == GLOBAL ? &unchecked : nullptr;
}

bool Bounds::is_in_gap(Event event) {
    return memchr(reinterpret_cast<const char*>(event.region->mask) + (event.address - event.region->start), 0,
                  event.size);
}

}  // namespace cubepack::sanitizer
