// Checks a launch with pdl=True against the one ahead of it, which may run on until a thread has waited for it.
#pragma once

#include <deque>
#include <set>
#include <string>

#include "event.h"
#include "findings.h"

namespace cubepack::sanitizer {

class Previous {
public:
    Previous(const Footprint& footprint, const Order& order, Findings& findings)
        : footprint_(footprint), order_(order), findings_(findings), is_running_(!footprint.touched.empty()) {}

    bool is_running() const { return is_running_; }
    // The running thread has waited for it.
    void await();
    // An access by a thread that has not. True if a barrier or a flag has told the thread of another's wait.
    bool see(const Event& event);

private:
    const Footprint& footprint_;
    const Order& order_;
    Findings& findings_;
    const bool is_running_;
    std::deque<Access> waits_;  // the latest last
    std::set<uint32_t> reported_;  // sites
};

// What a launch has done to global memory, for the next one.
Footprint footprint_of(const Shadow& shadow);

}  // namespace cubepack::sanitizer
