#include "findings.h"

namespace cubepack::sanitizer {

const char* action_of(Plane plane) { return plane == WRITES ? "write" : plane == ATOMIC_WRITES ? "atomic" : "read"; }

Problem* Findings::add(const char* kind, std::initializer_list<Witness> witnesses) {
    auto [low, high] = std::minmax(witnesses.begin()->site, std::prev(witnesses.end())->site);
    if (!seen_.insert({kind, low, high}).second) return nullptr;
    Entry& entry = entries_.emplace_back();
    entry.witnesses = witnesses;
    entry.problem.kind = kind;
    return &entry.problem;
}

void Findings::add_race(const Access& earlier, Plane its, const Access& later, Plane ours, size_t address, size_t size,
                        const char* missing) {
    Witness writer{earlier.thread, earlier.site(), action_of(its)}, other{later.thread, later.site(), action_of(ours)};
    if (its == READS || its == ATOMIC_READS) std::swap(writer, other), std::swap(its, ours);
    Problem* problem = add("race", {writer, other});
    if (!problem) return;
    problem->address = address, problem->size = size, problem->text = missing;
    if (its == ATOMIC_WRITES && ours == READS) entries_.back().read_against_atomic = other.site;
    racing_.insert({writer.site, other.site});
}

std::vector<Problem> Findings::list(const Sites& sites) const {
    std::vector<Problem> problems;
    for (const Entry& entry : entries_) {
        if (guesses_.count(entry.read_against_atomic)) continue;
        // Such a read found nothing only because it happened to run first.
        if (entry.problem.kind == "uninitialized" && racing_.count(entry.witnesses[0].site)) continue;
        Problem& problem = problems.emplace_back(entry.problem);
        for (const Witness& each : entry.witnesses)
            problem.parties.push_back({each.thread, each.action, sites.calls(each.site)});
    }
    return problems;
}

}  // namespace cubepack::sanitizer
