// The asynchronous copies of one CUDA thread that no wait has covered yet.
#pragma once

#include <stdint.h>
#include <string.h>

#include <algorithm>
#include <vector>

namespace cubepack::cpu {

struct Copy {
    void* to;
    const void* from;
    unsigned bytes, bytes_read;

    void carry_out() const {
        if (bytes_read) memmove(to, from, bytes_read);
        if (bytes_read < bytes) memset(static_cast<char*>(to) + bytes_read, 0, bytes - bytes_read);
    }
};

// An Item is a Copy, with whatever else its owner must remember.
template <class Item> class PendingCopies {
public:
    void add(const Item& item) { items_.push_back({item, open_group_}), ++count_; }
    // How many it has ever had.
    uint32_t count() const { return count_; }
    void commit() { ++open_group_; }
    void clear() { items_.clear(); }

    // Hands `finish` the copies of all committed groups but the latest `groups_left`, the oldest first.
    template <class Finish> void wait(unsigned groups_left, Finish finish) {
        auto next = items_.begin();
        for (; next != items_.end() && open_group_ - next->group > groups_left; ++next) finish(next->item);
        items_.erase(items_.begin(), next);
    }

    // Hands `finish` those that were added before `count()` was `mark`, committed or not.
    template <class Finish> void complete(uint32_t mark, Finish finish) {
        const auto end = items_.end() - std::min<size_t>(count_ - mark, items_.size());
        for (auto next = items_.begin(); next != end; ++next) finish(next->item);
        items_.erase(items_.begin(), end);
    }

private:
    struct Grouped {
        Item item;
        uint64_t group;
    };

    std::vector<Grouped> items_;
    uint64_t open_group_ = 0;
    uint32_t count_ = 0;
};

}  // namespace cubepack::cpu
