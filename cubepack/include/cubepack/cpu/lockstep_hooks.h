// Keeps a warp's lanes in step at each volatile access and atomic, as a GPU does, for a kernel that counts on that.
//
// This is a translation unit of its own, linked into such a kernel. The compiler calls it at the start of each basic
// block and function, which tells how far each lane has come. Where lanes have parted, those that are behind go first.
// That relies on blocks being laid out in the order of the source, so lockstep.py turns off what would move them.
#include <stddef.h>

namespace {

// One level of a lane's position. Its three words compare in order: see Services::keep_step.
struct Level {
    unsigned long long block;   // the basic block that the lane is in; for a loop, the last one
    unsigned long long rounds;  // of a loop, and else 0
    unsigned long long at;      // the call or the access; for a loop, its first block
};

constexpr unsigned most_levels = 15, max_threads = 1024;
constexpr unsigned reads_that_make_a_spin = 32, most_steps_in_a_lock = 64;

struct Trail {
    Level levels[most_levels + 1];  // the loops and calls that it is in, and room for an access
    unsigned depth, calls_past_room;
    unsigned long long block;
    const void *last_read, *lock;
    unsigned repeats;  // of that read, with no write between
    unsigned steps_to_skip;

    bool is_in_loop() const { return depth && levels[depth - 1].rounds; }
    Level& innermost() { return levels[depth - 1]; }
};

// The prefix keeps them from being taken for `__shared__` variables.
__thread Trail trails[max_threads] asm("cubepack_state_trails");
__thread Trail* running asm("cubepack_state_running_trail");

void step(const void* address, bool writes, const void* caller) {
    Trail* trail = running;
    if (!trail) return;
    trail->repeats = !writes && address == trail->last_read ? trail->repeats + 1 : 0;
    trail->last_read = writes ? nullptr : address;
    // The others can only spin while this lane holds a lock, so it hurries through global memory.
    if (trail->steps_to_skip && (address == trail->lock || !cubepack_is_shared(address))) {
        trail->steps_to_skip = writes && address == trail->lock ? 0 : trail->steps_to_skip - 1;
        return;
    }
    trail->levels[trail->depth] = {trail->block, 0, (__UINTPTR_TYPE__)caller};
    running = nullptr;
    // A lane that spins must let those ahead of it go on, since it may be waiting for them.
    if (trail->repeats >= reads_that_make_a_spin) cubepack_keep_step(nullptr, 0);
    else cubepack_keep_step(&trail->levels[0].block, 3 * (trail->depth + 1));
    running = trail;
}

// An atomic that changes nothing is as good as a read. One that turns 0 into 1 by exchange may have taken a lock.
template <class Word> Word after_atomic(Word* address, Word old, Word stored, bool exchanges) {
    if (Trail* trail = running; trail && old != stored) {
        trail->repeats = 0, trail->last_read = nullptr;
        if (exchanges && old == 0 && stored == 1) trail->lock = address, trail->steps_to_skip = most_steps_in_a_lock;
        else if (address == trail->lock) trail->steps_to_skip = 0;
    }
    return old;
}

template <class Word> Word swap(Word* address, Word expected, Word value, const void* caller) {
    step(address, false, caller);
    const bool swapped =
        __atomic_compare_exchange_n(address, &expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    return after_atomic(address, expected, swapped ? value : expected, true);
}

}  // namespace

#define CALLER __builtin_return_address(0)

#define ACCESS(prefix, size)                                              \
    void prefix##read##size(void*) {}                                     \
    void prefix##write##size(void*) {}                                    \
    void prefix##volatile_read##size(void* at) { step(at, false, CALLER); } \
    void prefix##volatile_write##size(void* at) { step(at, true, CALLER); }
#define ACCESSES(size) ACCESS(__tsan_, size) ACCESS(__tsan_unaligned_, size)

#define UPDATE(bits, Word, name, builtin, stored, exchanges)       \
    Word __tsan_atomic##bits##_##name(Word* at, Word value, int) { \
        step(at, false, CALLER);                                   \
        const Word old = builtin(at, value, __ATOMIC_SEQ_CST);     \
        return after_atomic<Word>(at, old, stored, exchanges);     \
    }

#define SWAP(bits, Word, name)                                                                           \
    bool __tsan_atomic##bits##_compare_exchange_##name(Word* at, Word* expected, Word value, int, int) { \
        const Word guess = *expected;                                                                    \
        return (*expected = swap(at, guess, value, CALLER)) == guess;                                    \
    }

#define ATOMICS(bits, Word)                                                                          \
    Word __tsan_atomic##bits##_load(Word* at, int) { return __atomic_load_n(at, __ATOMIC_SEQ_CST); } \
    void __tsan_atomic##bits##_store(Word* at, Word value, int) {                                    \
        step(at, true, CALLER), __atomic_store_n(at, value, __ATOMIC_SEQ_CST);                       \
    }                                                                                                \
    Word __tsan_atomic##bits##_compare_exchange_val(Word* at, Word expected, Word value, int, int) { \
        return swap(at, expected, value, CALLER);                                                    \
    }                                                                                                \
    SWAP(bits, Word, strong)                                                                         \
    SWAP(bits, Word, weak)                                                                           \
    UPDATE(bits, Word, exchange, __atomic_exchange_n, value, true)                                   \
    UPDATE(bits, Word, fetch_add, __atomic_fetch_add, old + value, false)                            \
    UPDATE(bits, Word, fetch_sub, __atomic_fetch_sub, old - value, false)                            \
    UPDATE(bits, Word, fetch_and, __atomic_fetch_and, old & value, false)                            \
    UPDATE(bits, Word, fetch_or, __atomic_fetch_or, old | value, false)                              \
    UPDATE(bits, Word, fetch_xor, __atomic_fetch_xor, old ^ value, false)

extern "C" {

ACCESSES(1) ACCESSES(2) ACCESSES(4) ACCESSES(8) ACCESSES(16)
ATOMICS(8, __UINT8_TYPE__) ATOMICS(16, __UINT16_TYPE__) ATOMICS(32, __UINT32_TYPE__) ATOMICS(64, __UINT64_TYPE__)

void __tsan_init() {}
void __tsan_vptr_update() {}
void __tsan_vptr_read() {}
void __tsan_read_range() {}
void __tsan_write_range() {}
void __tsan_atomic_thread_fence(int) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
void __tsan_atomic_signal_fence(int) {}
void* __tsan_memcpy(void* to, const void* from, size_t size) { return __builtin_memcpy(to, from, size); }
void* __tsan_memmove(void* to, const void* from, size_t size) { return __builtin_memmove(to, from, size); }
void* __tsan_memset(void* to, int byte, size_t size) { return __builtin_memset(to, byte, size); }

// A jump back starts another round of a loop, and a jump past the loop's last block ends it.
void __sanitizer_cov_trace_pc() {
    Trail* trail = running;
    if (!trail || trail->calls_past_room) return;
    const unsigned long long block = (__UINTPTR_TYPE__)CALLER, before = trail->block;
    trail->block = block;
    while (trail->is_in_loop() && (block > trail->innermost().block || block < trail->innermost().at)) --trail->depth;
    if (block > before) return;
    if (trail->is_in_loop() && trail->innermost().at == block) ++trail->innermost().rounds;
    else if (trail->depth < most_levels) trail->levels[trail->depth++] = {before, 1, block};
}

void __tsan_func_entry(void* caller) {
    Trail* trail = running;
    if (!trail) return;
    if (trail->depth == most_levels) return void(++trail->calls_past_room);
    trail->levels[trail->depth++] = {trail->block, 0, (__UINTPTR_TYPE__)caller};
    trail->block = 0;
}

void __tsan_func_exit() {
    Trail* trail = running;
    if (!trail) return;
    if (trail->calls_past_room) return void(--trail->calls_past_room);
    while (trail->is_in_loop()) --trail->depth;
    if (trail->depth) trail->block = trail->levels[--trail->depth].block;
}

void cubepack_begin_trail(unsigned thread) {
    Trail* trail = running = &trails[thread];
    trail->depth = trail->calls_past_room = trail->repeats = trail->steps_to_skip = 0;
    trail->block = 0;
    trail->last_read = trail->lock = nullptr;
}

void* cubepack_swap_trail(void* next) {
    Trail* trail = running;
    running = static_cast<Trail*>(next);
    return trail;
}

}  // extern "C"
