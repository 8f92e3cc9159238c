// Integer operations that Cython cannot spell.
#pragma once
#include <cstdint>

inline bool add_overflows(int64_t a, int64_t b, int64_t* out) { return __builtin_add_overflow(a, b, out); }
inline bool sub_overflows(int64_t a, int64_t b, int64_t* out) { return __builtin_sub_overflow(a, b, out); }
inline bool mul_overflows(int64_t a, int64_t b, int64_t* out) { return __builtin_mul_overflow(a, b, out); }

// |value|, also for the most negative one.
inline uint64_t magnitude_of(int64_t value) { return value < 0 ? 0 - uint64_t(value) : uint64_t(value); }

// ceil(log2(divisor)), for a divisor of 1 or more.
inline uint32_t divisor_shift(uint64_t divisor) { return divisor > 1 ? 64 - __builtin_clzll(divisor - 1) : 0; }

// floor(2^w * (2^shift - divisor) / divisor) + 1, with w = 64 if wide and else 32.
inline uint64_t divisor_multiplier(uint64_t divisor, uint32_t shift, bool wide) {
    if (!wide) return (((uint64_t(1) << shift) - divisor) << 32) / divisor + 1;
    using u128 = unsigned __int128;
    return uint64_t((((u128(1) << shift) - divisor) << 64) / divisor) + 1;
}
