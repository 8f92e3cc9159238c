// A vector clock: for each key, the latest time that is known to be past.
//
// It is an immutable radix tree. Clocks that are handed from thread to thread share nearly all their nodes, so
// joining two costs as much as they differ, however many threads they know of.
#pragma once

#include <stdint.h>

#include <algorithm>
#include <array>
#include <memory>
#include <type_traits>

namespace cubepack::sanitizer {

template <int Levels> class Tree {
public:
    explicit operator bool() const { return node_ != nullptr; }

    uint32_t at(uint32_t key) const {
        if (!node_) return 0;
        if constexpr (Levels == 1) return (*node_)[digit(key)];
        else return (*node_)[digit(key)].at(key);
    }

    void advance(uint32_t key, uint32_t time) {
        if (at(key) >= time) return;
        Node copy = node_ ? *node_ : Node{};
        if constexpr (Levels == 1) copy[digit(key)] = time;
        else copy[digit(key)].advance(key, time);
        node_ = std::make_shared<const Node>(std::move(copy));
    }

    void join(const Tree& other) {
        if (!other.node_ || node_ == other.node_) return;
        if (!node_) return void(node_ = other.node_);
        Node joined = *node_;
        for (unsigned k = 0; k < joined.size(); ++k) {
            if constexpr (Levels == 1) joined[k] = std::max(joined[k], (*other.node_)[k]);
            else joined[k].join((*other.node_)[k]);
        }
        if (joined == *other.node_) node_ = other.node_;
        else if (joined != *node_) node_ = std::make_shared<const Node>(std::move(joined));
    }

    bool operator==(const Tree& other) const { return node_ == other.node_; }

private:
    using Node = std::array<std::conditional_t<Levels == 1, uint32_t, Tree<Levels - 1>>, 16>;

    static unsigned digit(uint32_t key) { return key >> 4 * (Levels - 1) & 15; }

    std::shared_ptr<const Node> node_;
};

using Clock = Tree<7>;  // for keys of 28 bits

}  // namespace cubepack::sanitizer
