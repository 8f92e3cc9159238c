// The functions that instrumented code calls, in place of the compiler's own sanitizer runtimes.
// This is a translation unit of its own, built without instrumentation and linked into each such kernel.
#include <stdint.h>

#include "sanitizer_abi.h"

using cubepack::sanitizer::Atomic;
using cubepack::sanitizer::Undefined;

#define TELL(hook, ...) (cubepack_hooks ? cubepack_hooks->hook(__VA_ARGS__) : void())
#define CALLER __builtin_return_address(0)

#define ACCESS(prefix, size)                                                                         \
    void prefix##read##size(void* at) { TELL(read, at, size, CALLER); }                              \
    void prefix##write##size(void* at) { TELL(write, at, size, CALLER); }                            \
    void prefix##volatile_read##size(void* at) { TELL(atomic, at, size, CALLER, Atomic::volatile_load); } \
    void prefix##volatile_write##size(void* at) { TELL(volatile_write, at, size, CALLER); }
#define ACCESSES(size) ACCESS(__tsan_, size) ACCESS(__tsan_unaligned_, size)

// CUDA's atomics are relaxed, and atomics.h says whether their result is used. A stronger order acquires by itself.
#define OBSERVE(at, order) (order == __ATOMIC_RELAXED ? void() : TELL(observe, at, sizeof *at))

#define UPDATE(bits, name, builtin, kind)                                                              \
    uint##bits##_t __tsan_atomic##bits##_##name(uint##bits##_t* at, uint##bits##_t value, int order) { \
        TELL(atomic, at, bits / 8, CALLER, Atomic::kind), OBSERVE(at, order);                          \
        return builtin(at, value, __ATOMIC_SEQ_CST);                                                   \
    }

#define ATOMICS(bits, Word)                                                                           \
    Word __tsan_atomic##bits##_load(Word* at, int order) {                                            \
        TELL(atomic, at, bits / 8, CALLER, Atomic::load), OBSERVE(at, order);                         \
        return __atomic_load_n(at, __ATOMIC_SEQ_CST);                                                 \
    }                                                                                                 \
    void __tsan_atomic##bits##_store(Word* at, Word value, int) {                                     \
        TELL(atomic, at, bits / 8, CALLER, Atomic::store);                                            \
        __atomic_store_n(at, value, __ATOMIC_SEQ_CST);                                                \
    }                                                                                                 \
    Word __tsan_atomic##bits##_compare_exchange_val(Word* at, Word expected, Word value, int order, int) { \
        return swap(at, &expected, value, order, CALLER), expected;                                   \
    }                                                                                                 \
    bool __tsan_atomic##bits##_compare_exchange_strong(Word* at, Word* expected, Word value, int order, int) { \
        return swap(at, expected, value, order, CALLER);                                              \
    }                                                                                                 \
    bool __tsan_atomic##bits##_compare_exchange_weak(Word* at, Word* expected, Word value, int order, int) { \
        return swap(at, expected, value, order, CALLER);                                              \
    }                                                                                                 \
    UPDATE(bits, exchange, __atomic_exchange_n, exchange)                                             \
    UPDATE(bits, fetch_add, __atomic_fetch_add, update)                                               \
    UPDATE(bits, fetch_sub, __atomic_fetch_sub, update)                                               \
    UPDATE(bits, fetch_and, __atomic_fetch_and, update)                                               \
    UPDATE(bits, fetch_or, __atomic_fetch_or, update)                                                 \
    UPDATE(bits, fetch_xor, __atomic_fetch_xor, update)

#define UNDEFINED(name, kind)                                                   \
    void __ubsan_handle_##name(void* description, size_t first, size_t second) { \
        TELL(undefined, Undefined::kind, description, first, second, CALLER);   \
    }

extern "C" {
// Null while the library's constructors run.
__attribute__((visibility("default"))) const cubepack::sanitizer::Hooks* cubepack_hooks;
}

template <class Word> static bool swap(Word* at, Word* expected, Word value, int order, const void* caller) {
    TELL(atomic, at, sizeof(Word), caller, Atomic::comparison);
    if (*at == *expected) TELL(atomic, at, sizeof(Word), caller, Atomic::swap);
    OBSERVE(at, order);
    return __atomic_compare_exchange_n(at, expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

extern "C" {

void* __real_memmove(void*, const void*, size_t);
void* __real_memset(void*, int, size_t);
void* __real_malloc(size_t);
void __real_free(void*);

ACCESSES(1) ACCESSES(2) ACCESSES(4) ACCESSES(8) ACCESSES(16)
ATOMICS(8, uint8_t) ATOMICS(16, uint16_t) ATOMICS(32, uint32_t) ATOMICS(64, uint64_t)
UNDEFINED(type_mismatch_v1, alignment)
UNDEFINED(out_of_bounds, subscript)
UNDEFINED(shift_out_of_bounds, shift)
UNDEFINED(divrem_overflow, division)
UNDEFINED(float_cast_overflow, float_cast)

void __ubsan_handle_alignment_assumption() {}
void __tsan_init() {}
void __tsan_vptr_update() {}
void __tsan_vptr_read() {}
void __tsan_func_entry(void* caller) { TELL(enter_function, caller); }
void __tsan_func_exit() { TELL(leave_function); }
void __tsan_read_range(void* at, size_t size) { TELL(read, at, size, CALLER); }
void __tsan_write_range(void* at, size_t size) { TELL(write, at, size, CALLER); }
void __tsan_atomic_thread_fence(int) { TELL(fence, true); }
void __tsan_atomic_signal_fence(int) {}

void* __wrap_memmove(void* to, const void* from, size_t size) {
    if (size) TELL(read, from, size, CALLER), TELL(write, to, size, CALLER);
    return __real_memmove(to, from, size);
}

void* __wrap_memset(void* to, int byte, size_t size) {
    if (size) TELL(write, to, size, CALLER);
    return __real_memset(to, byte, size);
}

void* __wrap_memcpy(void*, const void*, size_t) __attribute__((alias("__wrap_memmove")));
void* __tsan_memcpy(void*, const void*, size_t) __attribute__((alias("__wrap_memmove")));
void* __tsan_memmove(void*, const void*, size_t) __attribute__((alias("__wrap_memmove")));
void* __tsan_memset(void*, int, size_t) __attribute__((alias("__wrap_memset")));

void* __wrap_malloc(size_t size) {
    void* block = __real_malloc(size);
    if (block) TELL(allocated, block, size);
    return block;
}

void __wrap_free(void* block) {
    if (!cubepack_hooks || !cubepack_hooks->keeps(block)) __real_free(block);
}

void* __wrap__Znwm(size_t) __attribute__((alias("__wrap_malloc")));  // new, new[] and their deletes
void* __wrap__Znam(size_t) __attribute__((alias("__wrap_malloc")));
void __wrap__ZdlPv(void*) __attribute__((alias("__wrap_free")));
void __wrap__ZdaPv(void*) __attribute__((alias("__wrap_free")));
void __wrap__ZdlPvm(void*) __attribute__((alias("__wrap_free")));
void __wrap__ZdaPvm(void*) __attribute__((alias("__wrap_free")));

void cubepack_fence(bool whole_device) { TELL(fence, whole_device); }
void cubepack_enter_thread(long long block, unsigned thread) { TELL(enter_thread, block, thread); }
void cubepack_refuse(const char* kind, const char* text) { TELL(refuse, kind, text, CALLER); }
void cubepack_note_return() { TELL(leave_early, CALLER); }
bool cubepack_observe(const void* at, size_t size, unsigned long long) { return TELL(observe, at, size), true; }
void cubepack_await_previous_launch() { TELL(await_previous_launch); }
void cubepack_name_barrier(int number) { TELL(name_barrier, number); }

void cubepack_declare_shared(const char* name, const void* start, size_t size, size_t item_size) {
    TELL(declare_shared, name, start, size, item_size);
}

void cubepack_bad_index(int binding, const char* shared_name, int rank, const long long* index,
                        const long long* shape) {
    TELL(bad_index, binding, shared_name, rank, index, shape, CALLER);
}

}  // extern "C"
