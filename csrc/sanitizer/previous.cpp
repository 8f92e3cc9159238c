#include "previous.h"

#include <algorithm>

namespace cubepack::sanitizer {
namespace {

constexpr size_t most_waits = 1 << 16;  // that are remembered: more than the threads of any cluster

struct Span {
    size_t start, stop;
};

bool overlaps(const std::string& packed, const Event& event) {
    const Span* spans = reinterpret_cast<const Span*>(packed.data());
    const Span* end = spans + packed.size() / sizeof(Span);
    const Span* next = std::partition_point(spans, end, [&](const Span& span) { return span.stop <= event.address; });
    return next != end && next->start < event.address + event.size;
}

void extend(std::vector<Span>& spans, Span added) {
    if (!spans.empty() && spans.back().stop == added.start) spans.back().stop = added.stop;
    else spans.push_back(added);
}

std::string packed(const std::vector<Span>& spans) {
    return spans.empty() ? "" : std::string(reinterpret_cast<const char*>(spans.data()), spans.size() * sizeof(Span));
}

}  // namespace

void Previous::await() {
    if (waits_.size() == most_waits) waits_.pop_front();
    waits_.push_back({order_.thread(), order_.now(), Sites::root});
}

bool Previous::see(const Event& event) {
    if (event.region->space != GLOBAL || reported_.count(event.site)) return false;
    const bool was_written = overlaps(footprint_.written, event);
    if (!was_written && !(event.writes() && overlaps(footprint_.touched, event))) return false;
    if (std::any_of(waits_.rbegin(), waits_.rend(), [&](const Access& wait) { return order_.is_past(wait); }))
        return true;
    reported_.insert(event.site);
    if (Problem* problem = findings_.add("race", {{event.thread, event.site, action_of(event.plane)}})) {
        problem->address = event.address, problem->size = event.size;
        problem->text = "With pdl=True, " + footprint_.name + "() may still be " +
                        (was_written ? "writing" : "reading") +
                        " it: call cudaGridDependencySynchronize() first.";
    }
    return false;
}

Footprint footprint_of(const Shadow& shadow) {
    std::vector<Span> touched, written;
    for (const auto& [start, region] : shadow.regions()) {
        if (region.space != GLOBAL || region.used.empty()) continue;
        for (size_t base = start - start % Page::bytes; base < start + region.size; base += Page::bytes) {
            const Page* page = region.page_at(base);
            for (size_t k = 0; page && k < page->cell_count(); ++k) {
                auto has = [&](Plane plane) {
                    const Cell* cells = page->planes[plane];
                    return cells && (cells[k].first.time || cells[k].second.time);
                };
                const Span span{base + (k << page->shift), base + ((k + 1) << page->shift)};
                const bool is_written = has(WRITES) || has(ATOMIC_WRITES);
                if (is_written) extend(written, span);
                if (is_written || has(READS) || has(ATOMIC_READS)) extend(touched, span);
            }
        }
    }
    return {"", packed(touched), packed(written)};
}

}  // namespace cubepack::sanitizer
