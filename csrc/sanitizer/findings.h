// What a launch has done wrong so far: one problem for each kind and pair of places.
#pragma once

#include <initializer_list>
#include <set>
#include <string_view>
#include <tuple>

#include "order.h"
#include "sanitizer.h"
#include "shadow.h"
#include "sites.h"

namespace cubepack::sanitizer {

struct Witness {
    uint32_t thread, site;
    const char* action;
};

class Findings {
public:
    // To fill in, or null if it is known already.
    Problem* add(const char* kind, std::initializer_list<Witness> witnesses);
    void add_race(const Access& earlier, Plane its, const Access& later, Plane ours, size_t address, size_t size,
                  const char* missing);
    // The plain read that starts an atomicCAS loop is only a guess, so atomic writes may race with it.
    void excuse_guess(uint32_t site) { guesses_.insert(site); }
    std::vector<Problem> list(const Sites& sites) const;

private:
    struct Entry {
        Problem problem;
        std::vector<Witness> witnesses;
        uint32_t read_against_atomic = Sites::root;
    };

    std::vector<Entry> entries_;
    std::set<std::tuple<const char*, uint32_t, uint32_t>> seen_;
    std::set<uint32_t> guesses_, racing_;
};

const char* action_of(Plane plane);

}  // namespace cubepack::sanitizer
