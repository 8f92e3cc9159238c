// Atomics and fences, with CUDA's overloads. Every scope is the whole process.
#ifndef CUBEPACK_CPU_ATOMICS_H
#define CUBEPACK_CPU_ATOMICS_H

#include "cubepack/cpu/thread_state.h"

namespace cubepack::cpu {

// A thread that keeps finding one value at one address is waiting for another, which must then get to run.
struct Polling {
    const void* address;
    unsigned long long bits;
    unsigned repeats;
};
static __thread Polling polling asm("cubepack_state_polling");

// Returns true. It is called `const` so that it is dropped, as the sanitizer's call is, with a result that goes unused.
[[gnu::const, gnu::noinline, maybe_unused]] static bool note_poll(const void* address, unsigned long long bits) {
    if (address != polling.address || bits != polling.bits) return polling = {address, bits, 0}, true;
    if (++polling.repeats % 256) return true;
    const uint3 own = threadIdx;
    host->services->yield(host);
    threadIdx = own;
    bool opaque = true;  // or the compiler would know the answer, and need no call
    asm("" : "+r"(opaque));
    return opaque;
}

// An atomic waits for nothing and orders nothing unless its thread uses the result. So each is inlined, and returns
// through this.
template <class Ty> __forceinline__ Ty result_of([[maybe_unused]] const void* address, Ty old) {
    unsigned long long bits = 0;
    __builtin_memcpy(&bits, &old, sizeof old);
#if defined(CUBEPACK_SANITIZED)
    return cubepack_observe(address, sizeof old, bits) ? old : Ty();
#elif defined(CUBEPACK_LOCKSTEP)  // its hooks give way
    return old;
#else
    return note_poll(address, bits) ? old : Ty();
#endif
}

template <class Ty, class Update> Ty replace_atomically(Ty* address, Update update) {
    Ty old, desired;
    __atomic_load(address, &old, __ATOMIC_RELAXED);
    do desired = update(old);
    while (!__atomic_compare_exchange(address, &old, &desired, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    return old;
}

template <class Ty, class Update> __forceinline__ Ty atomic_update(Ty* address, Update update) {
    return result_of(address, replace_atomically(address, update));
}

// In global memory, but not in shared, a GPU's atomic takes a denormal operand or sum for a zero of its sign.
inline float atomic_sum(const float* address, float old, float value) {
    const auto is_denormal = [](float x) { return x != 0 && __builtin_fabsf(x) < __FLT_MIN__; };
    const auto flushed = [&](float x) { return is_denormal(x) ? __builtin_copysignf(0, x) : x; };
    const float sum = old + value;
    if (!(is_denormal(old) | is_denormal(value) | is_denormal(sum)) || host->services->is_shared(host, address))
        return sum;
    return flushed(flushed(old) + flushed(value));
}

}  // namespace cubepack::cpu

#define CUBEPACK_ATOMIC(name, T, ...)                                                    \
    __forceinline__ T name(T* address, T value) { return __VA_ARGS__; }                  \
    __forceinline__ T name##_block(T* address, T value) { return name(address, value); } \
    __forceinline__ T name##_system(T* address, T value) { return name(address, value); }
#define CUBEPACK_ATOMIC_BUILTIN(name, T, builtin) \
    CUBEPACK_ATOMIC(name, T, cubepack::cpu::result_of(address, builtin(address, value, __ATOMIC_RELAXED)))
#define CUBEPACK_ATOMIC_UPDATE(name, T, expression) \
    CUBEPACK_ATOMIC(name, T, cubepack::cpu::atomic_update(address, [=](T old) { return expression; }))

#define CUBEPACK_ATOMIC_CAS(name, T)                                                                       \
    __forceinline__ T name(T* address, T expected, T value) {                                              \
        __atomic_compare_exchange_n(address, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED); \
        return cubepack::cpu::result_of(address, expected);                                                \
    }

#define CUBEPACK_ORDER_AND_BIT_ATOMICS(T)                           \
    CUBEPACK_ATOMIC_UPDATE(atomicMin, T, value < old ? value : old) \
    CUBEPACK_ATOMIC_UPDATE(atomicMax, T, value > old ? value : old) \
    CUBEPACK_ATOMIC_BUILTIN(atomicAnd, T, __atomic_fetch_and)       \
    CUBEPACK_ATOMIC_BUILTIN(atomicOr, T, __atomic_fetch_or)         \
    CUBEPACK_ATOMIC_BUILTIN(atomicXor, T, __atomic_fetch_xor)

#define CUBEPACK_INTEGER_ATOMICS(T)                             \
    CUBEPACK_ORDER_AND_BIT_ATOMICS(T)                           \
    CUBEPACK_ATOMIC_BUILTIN(atomicAdd, T, __atomic_fetch_add)   \
    CUBEPACK_ATOMIC_BUILTIN(atomicExch, T, __atomic_exchange_n) \
    CUBEPACK_ATOMIC_CAS(atomicCAS, T)                           \
    CUBEPACK_ATOMIC_CAS(atomicCAS_block, T)                     \
    CUBEPACK_ATOMIC_CAS(atomicCAS_system, T)

CUBEPACK_INTEGER_ATOMICS(int)
CUBEPACK_INTEGER_ATOMICS(unsigned)
CUBEPACK_INTEGER_ATOMICS(unsigned long long)
CUBEPACK_ORDER_AND_BIT_ATOMICS(long long)
CUBEPACK_ATOMIC_CAS(atomicCAS, unsigned short)
CUBEPACK_ATOMIC_BUILTIN(atomicSub, int, __atomic_fetch_sub)
CUBEPACK_ATOMIC_BUILTIN(atomicSub, unsigned, __atomic_fetch_sub)
CUBEPACK_ATOMIC_UPDATE(atomicInc, unsigned, old >= value ? 0 : old + 1)
CUBEPACK_ATOMIC_UPDATE(atomicDec, unsigned, old == 0 || old > value ? value : old - 1)
CUBEPACK_ATOMIC_UPDATE(atomicAdd, float, cubepack::cpu::atomic_sum(address, old, value))
CUBEPACK_ATOMIC_UPDATE(atomicAdd, double, old + value)
CUBEPACK_ATOMIC_UPDATE(atomicExch, float, (static_cast<void>(old), value))

// Atomic for each element, as on a GPU.
CUBEPACK_ATOMIC(atomicAdd, float2, {atomicAdd(&address->x, value.x), atomicAdd(&address->y, value.y)})
CUBEPACK_ATOMIC(atomicAdd, float4, {atomicAdd(&address->x, value.x), atomicAdd(&address->y, value.y),
                                    atomicAdd(&address->z, value.z), atomicAdd(&address->w, value.w)})

#undef CUBEPACK_INTEGER_ATOMICS
#undef CUBEPACK_ORDER_AND_BIT_ATOMICS
#undef CUBEPACK_ATOMIC_CAS
#undef CUBEPACK_ATOMIC_UPDATE
#undef CUBEPACK_ATOMIC_BUILTIN
#undef CUBEPACK_ATOMIC

#ifdef CUBEPACK_SANITIZED
inline void __threadfence_block() { cubepack_fence(false); }
inline void __threadfence() { cubepack_fence(true); }
#else
// A block's threads share one operating-system thread, so only the compiler can reorder them.
inline void __threadfence_block() { __atomic_signal_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
#endif
inline void __threadfence_system() { __threadfence(); }

#endif
