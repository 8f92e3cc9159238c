#include "findings.h"

namespace cubepack::sanitizer {

const char* action_of(Plane plane) { return plane == WRITES ? "write" : plane == ATOMIC_WRITES ? "atomic" : "read"; }

Problem* Findings::add(const char* kind, const std::vector<Witness>& witnesses, const std::vector<uint32_t>& returns) {
    auto [low, high] = std::minmax(witnesses.front().site, witnesses.back().site);
    if (!seen_.insert({kind, low, high, returns}).second) return nullptr;
    Entry& entry = entries_.emplace_back();
    entry.witnesses = witnesses;
    entry.returns = returns;
    entry.problem.kind = kind;
    return &entry.problem;
}

void Findings::add_access(const char* kind, Event event, const char* text) {
    if (Problem* problem = add(kind, {{event.thread, event.site, action_of(event.plane)}}))
        problem->address = event.address, problem->size = event.size, problem->text = text;
}

void Findings::add_race(Witness writer, Plane its, Witness other, Plane ours, size_t address, size_t size,
                        const char* missing) {
    if (its == READS || its == ATOMIC_READS) std::swap(writer, other), std::swap(its, ours);
    if (its == ATOMIC_WRITES && ours == ATOMIC_READS) writer.action = action_of(WRITES);  // a volatile one
    Problem* problem = add("race", {writer, other});
    if (!problem) return;
    problem->address = address, problem->size = size, problem->text = missing;
    if (its == ATOMIC_WRITES && ours != WRITES) entries_.back().read_against_atomic = other.site;
}

std::vector<Problem> Findings::list(const Sites& sites) const {
    std::set<uint32_t> racing;
    for (const Entry& entry : entries_) {
        if (entry.problem.kind == "race" && !excused_.count(entry.read_against_atomic))
            racing.insert({entry.witnesses.front().site, entry.witnesses.back().site});
    }
    std::vector<Problem> problems;
    for (const Entry& entry : entries_) {
        if (excused_.count(entry.read_against_atomic)) continue;
        // Such a read found nothing only because it happened to run first.
        if (entry.problem.kind == "uninitialized" && racing.count(entry.witnesses[0].site)) continue;
        Problem& problem = problems.emplace_back(entry.problem);
        for (const Witness& each : entry.witnesses)
            problem.parties.push_back({each.thread, each.action, sites.calls(each.site)});
        for (uint32_t site : entry.returns) problem.returns.push_back(sites.calls(site));
    }
    return problems;
}

}  // namespace cubepack::sanitizer
