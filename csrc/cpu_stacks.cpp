#include "cpu_stacks.h"

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <mutex>

namespace cubepack::cpu {
namespace {

constexpr size_t guard_bytes = 64 * 1024;  // the largest page size in use
// CUDA's limit on a thread's local memory, and room for the C library.
constexpr size_t usable_bytes = (512 + 64) * 1024;
constexpr size_t slot_bytes = guard_bytes + usable_bytes;
// In stacks. Only launches that are all running at once go past the first.
constexpr unsigned usual_budget = 16 * 1024, busy_budget = 24 * 1024;
// A launch that finds even that spent waits for others to end. Not for ever, since they may be waiting for it.
constexpr unsigned patience_ms = 30'000;

std::mutex mutex;  // for the next two, and for the memory of stacks whose thread has no Hold
Stacks* all_stacks = nullptr;
unsigned stacks_in_process = 0;
thread_local Stacks* own_stacks = nullptr;

}  // namespace

Stacks& Stacks::of_this_thread() {
    static thread_local Stacks stacks;
    return stacks;
}

Stacks::Stacks() {
    static const int once [[maybe_unused]] =
        pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, keep_only_own_after_fork);
    std::lock_guard lock(mutex);
    next_ = all_stacks;
    all_stacks = own_stacks = this;
}

Stacks::~Stacks() {
    std::lock_guard lock(mutex);
    release();
    Stacks** link = &all_stacks;
    while (*link != this) link = &(*link)->next_;
    *link = next_;
    own_stacks = nullptr;
}

void Stacks::keep_only_own_after_fork() {
    for (Stacks* each = all_stacks; each; each = each->next_)
        if (each != own_stacks) each->release();
    if ((all_stacks = own_stacks)) own_stacks->next_ = nullptr;
    mutex.unlock();
}

Stacks::Hold::Hold(bool needed) : stacks_(needed ? &of_this_thread() : nullptr) {
    if (!stacks_ || stacks_->holds_++) return;
    while (stacks_->in_use_.exchange(true, std::memory_order_acquire)) sched_yield();
}

Stacks::Hold::~Hold() {
    if (stacks_ && !--stacks_->holds_) stacks_->in_use_.store(false, std::memory_order_release);
}

bool Stacks::replace(unsigned count, Need need) {
    std::unique_lock lock(mutex);
    release();
    count_ = count;
    if (need == IN_GANG && guard_by_markers()) return true;
    release();
    if (!has_room(count, need != OPTIONAL) && need == OPTIONAL) return false;
    for (unsigned waited = 0; stacks_in_process + count > busy_budget && waited < patience_ms; ++waited) {
        if (need == IN_GANG) return false;
        lock.unlock(), usleep(1000), lock.lock();
        has_room(count, true);
    }
    stacks_in_process += charged_ = count_ = count;
    if (guard_by_protection()) return true;
    release();
    return false;
}

bool Stacks::has_room(unsigned count, bool evicts) {
    for (Stacks* other = all_stacks; evicts && other; other = other->next_) {
        if (stacks_in_process + count <= usual_budget) break;
        if (other->in_use_.exchange(true, std::memory_order_acquire)) continue;
        other->release();
        other->in_use_.store(false, std::memory_order_release);
    }
    return stacks_in_process + count <= usual_budget;
}

bool Stacks::map(int protection) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;
    void* mapping = mmap(nullptr, count_ * slot_bytes, protection, flags, -1, 0);
    if (mapping != MAP_FAILED) base_ = static_cast<char*>(mapping);
    return base_;
}

bool Stacks::guard_by_protection() {
    if (!map(PROT_NONE)) return false;
    for (unsigned i = 0; i < count_; ++i)
        if (mprotect(base_ + i * slot_bytes + guard_bytes, usable_bytes, PROT_READ | PROT_WRITE) != 0) return false;
    return true;
}

// From Linux 6.13 on a guard needs no mapping of its own, which is what lets a whole grid be alive at once.
bool Stacks::guard_by_markers() {
    constexpr int install_guard = 102;  // MADV_GUARD_INSTALL
    if (!map(PROT_READ | PROT_WRITE)) return false;
    for (unsigned i = 0; i < count_; ++i)
        if (madvise(base_ + i * slot_bytes, guard_bytes, install_guard) != 0) return false;
    return true;
}

char* Stacks::top(unsigned index) const {
    // Staggered, or the hot ends of all stacks would compete for the same cache sets.
    size_t stagger = index * 320 % (32 * 1024);
    return base_ + (index + 1) * slot_bytes - stagger;
}

void Stacks::release() {
    if (base_) munmap(base_, count_ * slot_bytes);
    stacks_in_process -= charged_;
    base_ = nullptr;
    count_ = charged_ = 0;
}

}  // namespace cubepack::cpu
