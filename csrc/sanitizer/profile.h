// Counts sectors and bank conflicts. A warp's request is the n-th visit of each of its lanes to one place.
#pragma once

#include <map>
#include <tuple>

#include "event.h"
#include "order.h"
#include "sanitizer.h"
#include "sites.h"

namespace cubepack::sanitizer {

class Profile {
public:
    explicit Profile(unsigned block_size) : block_size_(block_size) {}

    void see(Event event);
    // Lanes of the warp have met again, so their visits are counted afresh.
    void close_requests(unsigned warp);
    void close_requests();
    std::vector<Traffic> totals(const Sites& sites);

private:
    using Kind = std::tuple<uint32_t, size_t, bool, bool>;  // site, width, shared, store
    using Visits = std::array<std::vector<size_t>, warp_size>;

    const unsigned block_size_;
    std::map<Kind, Visits> open_[1024 / warp_size];
    std::map<Kind, Traffic> totals_;
};

}  // namespace cubepack::sanitizer
