// The fiber stacks of one operating-system thread.
#pragma once

#include <stddef.h>

namespace cubepack::cpu {

class Stacks {
public:
    Stacks() = default;
    Stacks(const Stacks&) = delete;
    ~Stacks() { release(); }

    // Makes room for `count` stacks, or returns false. Each guard page takes two of the process's
    // limited memory mappings, so an `optional` request is also refused once many stacks exist.
    bool reserve(unsigned count, bool optional);
    char* top(unsigned index) const;
    char* bottom() const { return base_; }

private:
    void release();

    char* base_ = nullptr;
    unsigned count_ = 0;
};

}  // namespace cubepack::cpu
