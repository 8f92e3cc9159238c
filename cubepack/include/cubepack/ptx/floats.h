// What the floating-point instructions call. A narrow value is worked on as a double, and rounded once.
#ifndef CUBEPACK_PTX_FLOATS_H
#define CUBEPACK_PTX_FLOATS_H

#include <fenv.h>

#include "cubepack/ptx/words.h"

namespace cubepack::ptx {

// `to_odd` loses nothing that a later, coarser rounding depends on.
enum Rounding { rn, rz, rm, rp, rna, to_odd };

template <int exponent_bits, int fraction_bits, int padding_bits = 0> struct Format {
    static constexpr int exponent = exponent_bits, fraction = fraction_bits, padding = padding_bits;
    static constexpr int bias = (1 << (exponent - 1)) - 1;
    static constexpr bool has_infinity = exponent > 4;
    static constexpr u32 sign = 1u << (exponent + fraction), nan = sign - 1;
    static constexpr u32 exponent_mask = ((1u << exponent) - 1) << fraction;
    static constexpr u32 past_largest = has_infinity ? exponent_mask : nan;
};
using f16 = Format<5, 10>;
using bf16 = Format<8, 7>;
using tf32 = Format<8, 10, 13>;
using f32 = Format<8, 23>;
using e4m3 = Format<4, 3>;
using e5m2 = Format<5, 2>;

inline double power_of_two(int exponent) { return F64(u64(exponent + 1023) << 52); }

// It ignores any bits above the format's own.
template <class From> inline double widen(u32 bits) {
    if constexpr (From::exponent == 8) return F32(bits >> From::padding << (23 - From::fraction));
    const u32 magnitude = bits & From::nan;
    double value = F64(u64(magnitude) << (52 - From::fraction)) * power_of_two(1023 - From::bias);
    if (magnitude >= From::past_largest)
        value = From::has_infinity && magnitude == From::past_largest ? __builtin_inf() : __builtin_nan("");
    return bits & From::sign ? -value : value;
}

template <class To> CUBEPACK_PTX_APART u32 narrow(double value, Rounding rounding, bool stays_finite) {
    const u32 sign = BITS64(value) >> 63 ? To::sign : 0;
    if (value != value) return To::nan << To::padding;
    if (__builtin_isinf(value)) return (sign | (To::past_largest - stays_finite)) << To::padding;
    const int exponent = MAX(int(BITS64(value) >> 52 & 2047) - 1023, 1 - To::bias);
    const double scaled = __builtin_fabs(value) * power_of_two(To::fraction - exponent);
    u64 whole = s64(scaled);
    const double rest = scaled - whole;
    const bool away = rounding == (sign ? rm : rp), nearest = rounding == rn || rounding == rna;
    whole += nearest ? rest > .5 || (rest == .5 && (rounding == rna || whole & 1)) : away && rest > 0;
    const u64 bits = (u64(exponent + To::bias - 1) << To::fraction) + whole;
    const u32 overflowed = To::past_largest - (stays_finite || !(nearest || away));
    return (sign | (bits < To::past_largest ? u32(bits) : overflowed)) << To::padding;
}

// Makes a subnormal zero.
template <class Of> inline u32 flush(u32 bits) { return bits & Of::exponent_mask ? bits : bits & Of::sign; }

inline double saturate(double value) { return value > 0 ? MIN(value, 1) : 0; }
inline double relu(double value) { return value <= 0 ? 0 : value; }

// -0 is below +0, and a NaN loses unless it is to be kept.
inline double extreme(bool is_max, bool keeps_nan, double a, double b) {
    if (a != a || b != b) return (a != a) == keeps_nan ? a : b;
    return (a == b ? !__builtin_signbit(a) : a > b) == is_max ? a : b;
}

// a * b + c of narrow values, whose product is exact. The sum is rounded to odd.
inline double fused_for_narrowing(double a, double b, double c) {
    const double product = a * b, sum = product + c, taken = sum - product;
    const double error = (product - (sum - taken)) + (c - taken);
    if (!__builtin_islessgreater(error, 0.0) || BITS64(sum) & 1) return sum;
    return F64(BITS64(sum) + ((error > 0) == (sum > 0) ? 1 : -1));
}

template <class To> inline To to_integer(double value, u64 for_nan) {
    constexpr bool is_signed = To(-1) < 0;
    constexpr To most = To(~0ull >> (64 - 8 * sizeof(To) + is_signed)), least = is_signed ? -most - 1 : 0;
    return value != value ? To(for_nan) : value <= double(least) ? least : value >= double(most) ? most : To(value);
}

inline double integer_to_double(s128 value, Rounding rounding) {
    const u64 magnitude = value < 0 ? -value : value;
    const int dropped = magnitude >> 53 ? 11 - __builtin_clzll(magnitude) : 0;
    u64 kept = magnitude >> dropped;
    if (kept << dropped != magnitude) kept = rounding == to_odd ? kept | 1 : kept + (rounding == (value < 0 ? rm : rp));
    return double(kept) * (value < 0 ? -1 : 1) * power_of_two(dropped);
}

inline void round_towards(Rounding rounding) {
    constexpr int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD, FE_TONEAREST};
    fesetround(modes[rounding]);
}

}  // namespace cubepack::ptx

#endif
