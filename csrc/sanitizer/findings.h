// What a launch has done wrong so far: one problem for each kind and pair of places.
#pragma once

#include <set>
#include <string_view>
#include <tuple>

#include "event.h"
#include "order.h"
#include "sanitizer.h"
#include "shadow.h"
#include "sites.h"

namespace cubepack::sanitizer {

class Findings {
public:
    // Returns the problem for the caller to fill in, or null if it is known already. `returns` are the sites of those
    // that a missing thread took.
    Problem* add(const char* kind, const std::vector<Witness>& witnesses, const std::vector<uint32_t>& returns = {});
    void add_access(const char* kind, Event event, const char* text = "");
    void add_race(Witness earlier, Plane its, Witness later, Plane ours, size_t address, size_t size,
                  const char* missing);
    // Atomic writes may race with this read: it is the guess that starts an atomicCAS loop, or it polls for them.
    void excuse_read(uint32_t site) { excused_.insert(site); }
    std::vector<Problem> list(const Sites& sites) const;

private:
    struct Entry {
        Problem problem;
        std::vector<Witness> witnesses;
        std::vector<uint32_t> returns;
        uint32_t read_against_atomic = Sites::root;
    };

    std::vector<Entry> entries_;
    std::set<std::tuple<const char*, uint32_t, uint32_t, std::vector<uint32_t>>> seen_;
    std::set<uint32_t> excused_;
};

const char* action_of(Plane plane);

}  // namespace cubepack::sanitizer
