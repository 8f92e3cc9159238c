// What loads, stores and atomics call.
#ifndef CUBEPACK_PTX_MEMORY_H
#define CUBEPACK_PTX_MEMORY_H

#include "cubepack/ptx/threads.h"

namespace cubepack::ptx {

constexpr u32 polls_between_yields = 8;

CUBEPACK_PTX_INLINE void* pointer_to(u64 address) { return reinterpret_cast<void*>(address); }

CUBEPACK_PTX_INLINE bool is_on_stack(const Thread& t, u64 address) { return t.stack_top - address < stack_bytes; }

inline bool lies_in(u64 address, u64 start, u64 size) { return address - start < size; }

inline bool is_in_window(u64 window, u64 address) {
    return lies_in(address, window + shared_start, checked ? shared_end - shared_start : cpu::max_dynamic_shared_bytes);
}

inline bool is_shared(const Thread& t, u64 address) { return is_in_window(t.window, address); }

CUBEPACK_PTX_APART bool is_local(const Thread& t, u64 address) {
    return address >= reinterpret_cast<u64>(__builtin_frame_address(0)) && address < t.stack_top;
}

inline bool is_param(const Thread& t, u64 address) {
    const Kernel& kernel = t.block->kernel;
    for (u32 k = 0; k < kernel.parameter_count; ++k)
        if (lies_in(address, reinterpret_cast<u64>(t.host->params[k]), kernel.parameter_sizes[k])) return true;
    return false;
}

CUBEPACK_PTX_APART void announce_read(const Thread& t, u64 address, u32 size, u32 site) {
    if (is_on_stack(t, address)) return;
    if (address & (size - 1)) return report_misaligned(address, size, site);
    cubepack_hooks->read(pointer_to(address), size, caller_at(site));
}

CUBEPACK_PTX_APART void announce_write(const Thread& t, u64 address, u32 size, u32 site) {
    if (is_on_stack(t, address)) return;
    if (address & (size - 1)) return report_misaligned(address, size, site);
    cubepack_hooks->write(pointer_to(address), size, caller_at(site));
}

CUBEPACK_PTX_INLINE void before_read(const Thread& t, u64 address, u32 size, u32 site) {
    if constexpr (checked) announce_read(t, address, size, site);
}

CUBEPACK_PTX_INLINE void before_write(const Thread& t, u64 address, u32 size, u32 site) {
    if constexpr (checked) announce_write(t, address, size, site);
}

// Of a piece of a struct, which may be padding that nothing has written.
inline void before_partial_read(const Thread& t, u64 address, u32 size, u32 site) {
    if (is_on_stack(t, address)) return;
    check_alignment(address, size, site);
    cubepack_hooks->read_part(pointer_to(address), size, caller_at(site));
}

// See speculation.py.
struct HeldRead {
    u64 address;
    u32 size, site, waits;
};

inline void use_held_read(const Thread& t, HeldRead& read) {
    if (read.size && read.waits == t.waits) before_read(t, read.address, read.size, read.site);
    read.size = 0;
}

inline void before_atomic(u64 address, u32 size, u32 site, Atomic kind) {
    check_alignment(address, size, site);
    if constexpr (checked) cubepack_hooks->atomic(pointer_to(address), size, caller_at(site), kind);
}

inline void before_volatile_read(u64 address, u32 size, u32 site) {
    before_atomic(address, size, site, Atomic::volatile_load);
}

inline void before_volatile_write(u64 address, u32 size, u32 site) {
    check_alignment(address, size, site);
    if constexpr (checked) cubepack_hooks->volatile_write(pointer_to(address), size, caller_at(site));
}

// The thread has learned a value from others, and may be spinning until it changes.
inline void after_poll(Thread& t, u64 address, u32 size) {
    if (t.drops_result) return;
    ++t.waits;
    if constexpr (checked) cubepack_hooks->observe(pointer_to(address), size);
    else if (++t.polls % polls_between_yields == 0) yield(t);  // the sanitizer does so itself
}

inline void fence(Thread& t, bool whole_device) {
    ++t.waits;
    if constexpr (checked) cubepack_hooks->fence(whole_device);
    else if (whole_device) __atomic_thread_fence(__ATOMIC_SEQ_CST);
    else __atomic_signal_fence(__ATOMIC_SEQ_CST);  // a block's threads share one of the host's
}

inline void proxy_fence(Thread& t) {
    ++t.waits;
    if constexpr (checked) cubepack_hooks->proxy_fence();
}

inline void acquire_fence() { __atomic_thread_fence(__ATOMIC_ACQUIRE); }

// Not every host has atomics of 16 bytes, so those take turns.
template <class Word> inline bool swap_if(u64 address, Word& expected, Word value) {
    if constexpr (sizeof(Word) < 16) {
        return __atomic_compare_exchange_n(static_cast<Word*>(pointer_to(address)), &expected, value, false,
                                           __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    } else {
        static bool locked;
        auto* word = static_cast<volatile loose_u128*>(pointer_to(address));
        [[maybe_unused]] const u128 rehearsal = *word;  // so that a bad address faults before the lock is held
        while (__atomic_test_and_set(&locked, __ATOMIC_ACQUIRE)) {}
        const u128 found = *word;
        const bool equal = found == expected;
        if (equal) *word = value;
        __atomic_clear(&locked, __ATOMIC_RELEASE);
        return expected = found, equal;
    }
}

template <class Word> inline Word load_atomically(u64 address) {
    Word value = 0;
    if constexpr (sizeof(Word) < 16) value = __atomic_load_n(static_cast<Word*>(pointer_to(address)), __ATOMIC_ACQUIRE);
    else swap_if<Word>(address, value, 0);
    return value;
}

template <class Word> inline void store_atomically(u64 address, Word value) {
    if constexpr (sizeof(Word) < 16) __atomic_store_n(static_cast<Word*>(pointer_to(address)), value, __ATOMIC_RELEASE);
    else
        for (Word old = 0; !swap_if<Word>(address, old, value);) {}
}

template <class Word> inline Word compare_and_swap(u64 address, Word expected, Word value, u32 site) {
    before_atomic(address, sizeof(Word), site, Atomic::comparison);
    if (checked && load_atomically<Word>(address) == expected) before_atomic(address, sizeof(Word), site, Atomic::swap);
    swap_if<Word>(address, expected, value);
    return expected;
}

}  // namespace cubepack::ptx

#endif
