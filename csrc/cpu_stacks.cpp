#include "cpu_stacks.h"

#include <sys/mman.h>

#include <atomic>

namespace cubepack::cpu {
namespace {

constexpr size_t guard_bytes = 64 * 1024;  // the largest page size in use
// CUDA's limit on a thread's local memory, and room for the C library.
constexpr size_t usable_bytes = (512 + 64) * 1024;
constexpr size_t slot_bytes = guard_bytes + usable_bytes;
constexpr unsigned optional_limit = 16 * 1024;  // half of Linux's default vm.max_map_count

std::atomic<unsigned> stacks_in_process{0};

}  // namespace

bool Stacks::reserve(unsigned count, bool optional) {
    if (count <= count_) return true;
    release();
    unsigned others = stacks_in_process.fetch_add(count);
    count_ = count;
    bool ok = !optional || others + count <= optional_limit;
    if (ok) {
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;
        void* mapping = mmap(nullptr, count * slot_bytes, PROT_NONE, flags, -1, 0);
        ok = mapping != MAP_FAILED;
        if (ok) base_ = static_cast<char*>(mapping);
    }
    for (unsigned i = 0; ok && i < count; ++i)
        ok = mprotect(base_ + i * slot_bytes + guard_bytes, usable_bytes, PROT_READ | PROT_WRITE) == 0;
    if (!ok) release();
    return ok;
}

char* Stacks::top(unsigned index) const {
    // Staggered, or the hot ends of all stacks would compete for the same cache sets.
    size_t stagger = index * 320 % (32 * 1024);
    return base_ + (index + 1) * slot_bytes - stagger;
}

void Stacks::release() {
    if (base_) munmap(base_, count_ * slot_bytes);
    stacks_in_process -= count_;
    base_ = nullptr;
    count_ = 0;
}

}  // namespace cubepack::cpu
