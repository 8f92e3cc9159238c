// Intrinsics on the bytes and half-words of a word. codegen/implicit.py includes this for a source that calls one.
#ifndef CUBEPACK_CPU_PACKED_INTEGERS_H
#define CUBEPACK_CPU_PACKED_INTEGERS_H

#include "cubepack/cpu/builtins.h"

namespace cubepack::cpu::packed {

using Wide = long long;

template <class Part> Wide part(unsigned word, int k) { return Part(word >> 8 * sizeof(Part) * k); }

template <class Part> Wide saturated(Wide x) {
    constexpr Wide span = 1ll << 8 * sizeof(Part), least = Part(-1) < 0 ? -span / 2 : 0;
    return ::max(least, ::min(x, least + span - 1));
}

template <class Part, class Op> unsigned each(unsigned x, unsigned y, unsigned z, Op op) {
    constexpr int bits = 8 * sizeof(Part);
    unsigned result = 0;
    for (int k = 0; k < 32 / bits; ++k)
        result |= (unsigned(op(part<Part>(x, k), part<Part>(y, k), part<Part>(z, k))) & ~0u >> (32 - bits)) << bits * k;
    return result;
}

template <class Part> unsigned distance(unsigned x, unsigned y) {
    unsigned total = 0;
    for (int k = 0; k < int(4 / sizeof(Part)); ++k) total += ::abs(part<Part>(x, k) - part<Part>(y, k));
    return total;
}

template <class Short, class Byte> unsigned dot(unsigned shorts, unsigned bytes, unsigned sum) {
    return sum + part<Short>(shorts, 0) * part<Byte>(bytes, 0) + part<Short>(shorts, 1) * part<Byte>(bytes, 1);
}

}  // namespace cubepack::cpu::packed

// `value` is of one part, from the parts a, b and c of the words x, y and z.
#define CUBEPACK_PARTS(Word, name, PartType, parameters, value)                               \
    inline Word name parameters {                                                             \
        using namespace cubepack::cpu::packed;                                                \
        using Part = PartType;                                                                \
        return each<Part>(x, y, z, [](Wide a, Wide b, Wide c) -> Wide { return value; });     \
    }
#define CUBEPACK_OF_ONE (unsigned x, unsigned y = 0, unsigned z = 0)
#define CUBEPACK_OF_TWO (unsigned x, unsigned y, unsigned z = 0)
#define CUBEPACK_PACKED(name, sign, parameters, value)                   \
    CUBEPACK_PARTS(unsigned, __v##name##2, sign short, parameters, value) \
    CUBEPACK_PARTS(unsigned, __v##name##4, sign char, parameters, value)
#define CUBEPACK_BINARY(name, sign, value) CUBEPACK_PACKED(name, sign, CUBEPACK_OF_TWO, value)
#define CUBEPACK_EITHER_SIGN(name, suffix, value) \
    CUBEPACK_BINARY(name##s##suffix, signed, value) CUBEPACK_BINARY(name##u##suffix, unsigned, value)
#define CUBEPACK_ORDER(name, op) CUBEPACK_EITHER_SIGN(set##name, , a op b) CUBEPACK_EITHER_SIGN(cmp##name, , -(a op b))

CUBEPACK_PACKED(abs, signed, CUBEPACK_OF_ONE, ::abs(a))
CUBEPACK_PACKED(absss, signed, CUBEPACK_OF_ONE, saturated<Part>(::abs(a)))
CUBEPACK_PACKED(neg, signed, CUBEPACK_OF_ONE, -a)
CUBEPACK_PACKED(negss, signed, CUBEPACK_OF_ONE, saturated<Part>(-a))
CUBEPACK_BINARY(add, signed, a + b) CUBEPACK_EITHER_SIGN(add, s, saturated<Part>(a + b))
CUBEPACK_BINARY(sub, signed, a - b) CUBEPACK_EITHER_SIGN(sub, s, saturated<Part>(a - b))
CUBEPACK_EITHER_SIGN(min, , ::min(a, b)) CUBEPACK_EITHER_SIGN(max, , ::max(a, b))
CUBEPACK_EITHER_SIGN(absdiff, , ::abs(a - b))
CUBEPACK_EITHER_SIGN(avg, , (a + b + (a + b >= 0)) >> 1) CUBEPACK_BINARY(haddu, unsigned, (a + b) >> 1)
CUBEPACK_BINARY(seteq, signed, a == b) CUBEPACK_BINARY(cmpeq, signed, -(a == b))
CUBEPACK_BINARY(setne, signed, a != b) CUBEPACK_BINARY(cmpne, signed, -(a != b))
CUBEPACK_ORDER(lt, <) CUBEPACK_ORDER(le, <=) CUBEPACK_ORDER(gt, >) CUBEPACK_ORDER(ge, >=)

#define CUBEPACK_OF_THREE (unsigned x, unsigned y, unsigned z)
#define CUBEPACK_RELU(name, parameters, value)                                           \
    CUBEPACK_PARTS(int, __vi##name##_s32_relu, int, parameters, ::max(value, 0ll))       \
    CUBEPACK_PARTS(unsigned, __vi##name##_s16x2_relu, short, parameters, ::max(value, 0ll))
#define CUBEPACK_TERNARY(name, value)                                                      \
    CUBEPACK_RELU(name, CUBEPACK_OF_THREE, value)                                          \
    CUBEPACK_PARTS(int, __vi##name##_s32, int, CUBEPACK_OF_THREE, value)                   \
    CUBEPACK_PARTS(unsigned, __vi##name##_u32, unsigned, CUBEPACK_OF_THREE, value)         \
    CUBEPACK_PARTS(unsigned, __vi##name##_s16x2, short, CUBEPACK_OF_THREE, value)          \
    CUBEPACK_PARTS(unsigned, __vi##name##_u16x2, unsigned short, CUBEPACK_OF_THREE, value)
#define CUBEPACK_WITH_WINNER(name, op, sign, letter)                                                         \
    inline sign __vib##name##_##letter##32(sign x, sign y, bool* first) { return (*first = x op y) ? x : y; } \
    inline unsigned __vib##name##_##letter##16x2(unsigned x, unsigned y, bool* high, bool* low) {            \
        *high = static_cast<sign short>(x >> 16) op static_cast<sign short>(y >> 16);                        \
        *low = static_cast<sign short>(x) op static_cast<sign short>(y);                                     \
        return __v##name##letter##2(x, y);                                                                   \
    }
#define CUBEPACK_EXTREME(name, op)                                  \
    CUBEPACK_RELU(name, CUBEPACK_OF_TWO, ::name(a, b))              \
    CUBEPACK_TERNARY(name##3, ::name(::name(a, b), c))              \
    CUBEPACK_TERNARY(add##name, ::name(Wide(Part(a + b)), c))       \
    CUBEPACK_WITH_WINNER(name, op, signed, s) CUBEPACK_WITH_WINNER(name, op, unsigned, u)
CUBEPACK_EXTREME(max, >=)
CUBEPACK_EXTREME(min, <=)

#define CUBEPACK_SUMS(sign, letter)                                                                               \
    inline unsigned __vsad##letter##2(unsigned x, unsigned y) {                                                   \
        return cubepack::cpu::packed::distance<sign short>(x, y);                                                 \
    }                                                                                                             \
    inline unsigned __vsad##letter##4(unsigned x, unsigned y) {                                                   \
        return cubepack::cpu::packed::distance<sign char>(x, y);                                                  \
    }                                                                                                             \
    inline sign __dp2a_lo(sign x, sign y, sign sum) {                                                             \
        return cubepack::cpu::packed::dot<sign short, sign char>(x, y, sum);                                      \
    }                                                                                                             \
    inline sign __dp2a_hi(sign x, sign y, sign sum) { return __dp2a_lo(x, y >> 16, sum); }
CUBEPACK_SUMS(signed, s)
CUBEPACK_SUMS(unsigned, u)

#undef CUBEPACK_SUMS
#undef CUBEPACK_EXTREME
#undef CUBEPACK_WITH_WINNER
#undef CUBEPACK_TERNARY
#undef CUBEPACK_RELU
#undef CUBEPACK_OF_THREE
#undef CUBEPACK_ORDER
#undef CUBEPACK_EITHER_SIGN
#undef CUBEPACK_BINARY
#undef CUBEPACK_PACKED
#undef CUBEPACK_OF_TWO
#undef CUBEPACK_OF_ONE
#undef CUBEPACK_PARTS

// The position of the offset-th set bit, counting up or down from `base`, or all ones if there is none.
inline unsigned __fns(unsigned mask, unsigned base, int offset) {
    if (offset == 0) return mask >> base & 1 ? base : ~0u;
    for (int left = ::abs(offset); base < 32; base += offset > 0 ? 1 : -1)
        if (mask >> base & 1 && --left == 0) return base;
    return ~0u;
}

inline unsigned short __nv_bswap16(unsigned short x) { return __builtin_bswap16(x); }
inline unsigned __nv_bswap32(unsigned x) { return __builtin_bswap32(x); }
inline unsigned long long __nv_bswap64(unsigned long long x) { return __builtin_bswap64(x); }

#endif
