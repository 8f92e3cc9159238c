// What the integer and bit instructions call.
#ifndef CUBEPACK_PTX_INTEGERS_H
#define CUBEPACK_PTX_INTEGERS_H

#include "cubepack/ptx/checks.h"

namespace cubepack::ptx {

inline s128 clamp(s128 value, s128 low, s128 high) { return MAX(low, MIN(value, high)); }
inline u64 low_bits(u32 count) { return count >= 64 ? ~0ull : (1ull << count) - 1; }
inline int top_bit(u64 value) { return value ? 63 - __builtin_clzll(value) : -1; }

inline u64 extract_bits(u64 value, u8 start, u8 length, u32 width, bool is_signed) {
    const u32 kept = start >= width ? 0 : MIN(length, width - start);
    const u64 field = kept ? value >> start & low_bits(kept) : 0;
    const bool negative = is_signed && length && value >> MIN(start + length - 1u, width - 1) & 1;
    return negative ? field | ~low_bits(kept) : field;
}

inline u64 insert_bits(u64 field, u64 value, u8 start, u8 length) {
    return start >= 64 ? value : (value & ~(low_bits(length) << start)) | (field & low_bits(length)) << start;
}

inline u64 reverse_bits(u64 value, int width) {
    u64 reversed = 0;
    for (int k = 0; k < width; ++k) reversed = reversed << 1 | (value >> k & 1);
    return reversed;
}

// Counts from `base`, upwards or downwards by the sign of `offset`.
inline u32 nth_set_bit(u32 mask, u32 base, s32 offset) {
    if (offset == 0) return base < 32 && mask >> base & 1 ? base : ~0u;
    const int step = offset > 0 ? 1 : -1;
    for (u32 place = base; place < 32; place += step)
        if (mask >> place & 1 && (offset -= step) == 0) return place;
    return ~0u;
}

inline u32 permute(u32 low, u32 high, u32 selector) {
    u32 result = 0;
    for (int k = 0; k < 4; ++k, selector >>= 4) {
        const u8 byte = (u64(high) << 32 | low) >> (selector & 7) * 8;
        result |= u32(u8(selector & 8 ? s8(byte) >> 7 : byte)) << k * 8;
    }
    return result;
}

inline u32 logic3(u32 a, u32 b, u32 c, u32 table) {
    u32 result = 0;
    for (int row = 0; row < 8; ++row)
        if (table >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
}

// A GPU gives an unspecified value and goes on.
inline int divided_by_zero(u32 site) {
    if constexpr (checked) cubepack_hooks->refuse("arithmetic", "integer division by zero", caller_at(site));
    return -1;
}

}  // namespace cubepack::ptx

#endif
