#include "profile.h"

namespace cubepack::sanitizer {
namespace {

constexpr size_t sector_bytes = 32, banks = 32, bank_bytes = 4, widest_access = 16;

using Lanes = std::array<size_t, warp_size>;  // addresses, and 0 for a lane that takes no part

// The units of memory that some lanes touch, each once.
std::vector<size_t> units(const size_t* lanes, size_t count, size_t width, size_t unit) {
    std::vector<size_t> found;
    for (size_t lane = 0; lane < count; ++lane)
        for (size_t k = lanes[lane] / unit; lanes[lane] && k * unit < lanes[lane] + width; ++k) found.push_back(k);
    std::sort(found.begin(), found.end());
    found.erase(std::unique(found.begin(), found.end()), found.end());
    return found;
}

// Accesses of 8 bytes are served by half warps, and those of 16 by quarters. Lanes that share a word do not conflict.
double conflict_ways(const Lanes& lanes, size_t width) {
    size_t together = std::min<size_t>(warp_size, banks * bank_bytes / width), passes = 0, groups = 0;
    for (size_t first = 0; first < warp_size; first += together) {
        size_t words[banks] = {}, most = 0;
        for (size_t word : units(&lanes[first], together, width, bank_bytes))
            most = std::max(most, ++words[word % banks]);
        passes += most, groups += most != 0;
    }
    return double(passes) / groups;
}

void count_request(Traffic& total, const Lanes& lanes, size_t width, bool shared) {
    ++total.requests;
    if (shared) {
        total.conflict_ways += conflict_ways(lanes, width);
    } else {
        total.sectors += units(lanes.data(), warp_size, width, sector_bytes).size();
        total.fewest_sectors += (units(lanes.data(), warp_size, 1, 1).size() * width + sector_bytes - 1) / sector_bytes;
    }
}

}  // namespace

// What no one instruction moves, such as a float3, goes in equal parts.
void Profile::see(Event event) {
    const size_t width = std::min(event.size & -event.size, widest_access), rank = event.thread % block_size_;
    const Kind kind{event.site, width, event.region->space == SHARED, event.writes()};
    std::vector<size_t>& visits = open_[rank / warp_size][kind][rank % warp_size];
    for (size_t done = 0; done < event.size; done += width) visits.push_back(event.address + done);
}

void Profile::close_requests(unsigned warp) {
    for (const auto& [kind, visits] : open_[warp]) {
        for (size_t visit = 0;; ++visit) {
            Lanes lanes{};
            for (unsigned lane = 0; lane < warp_size; ++lane)
                if (visit < visits[lane].size()) lanes[lane] = visits[lane][visit];
            if (lanes == Lanes{}) break;
            count_request(totals_[kind], lanes, std::get<1>(kind), std::get<2>(kind));
        }
    }
    open_[warp].clear();
}

void Profile::close_requests() {
    for (unsigned warp = 0; warp < std::size(open_); ++warp) close_requests(warp);
}

std::vector<Traffic> Profile::totals(const Sites& sites) {
    close_requests();
    std::vector<Traffic> all;
    for (auto& [kind, total] : totals_) {
        total.calls = sites.calls(std::get<0>(kind));
        total.shared = std::get<2>(kind), total.store = std::get<3>(kind);
        all.push_back(total);
    }
    return all;
}

}  // namespace cubepack::sanitizer
