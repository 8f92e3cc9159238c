// Conversions to and from floats narrower than 32 bits: to nearest even, once, with denormals.
// They select instead of branching, so that loops over them vectorize.
#ifndef CUBEPACK_CPU_NARROW_FORMATS_H
#define CUBEPACK_CPU_NARROW_FORMATS_H

#include "cubepack/cpu/traits.h"

namespace cubepack::cpu {

// Rounding to odd keeps, in the last bit, the fact that something was lost. Rounding the result again
// to a narrower format then equals rounding the original directly.
template <class Ty> __forceinline__ float round_to_odd(Ty x) {
    if constexpr (same<Ty, float>) {
        return x;
    } else if constexpr (same<Ty, double>) {
        float nearest = float(x);
        unsigned toward_zero = bit_cast<unsigned>(nearest) - (__builtin_fabs(nearest) > __builtin_fabs(x));
        return bit_cast<float>(toward_zero | (nearest != x));
    } else if constexpr (sizeof(Ty) < 8) {
        return round_to_odd(double(x));
    } else {
        bool fits_double = __builtin_fabs(double(x)) < 0x1p53;
        return round_to_odd(double(fits_double || !(x & 0xfff) ? x : (x & ~Ty(0xfff)) | 0x800));
    }
}

// `largest` is the code of the largest magnitude produced: infinity, or the last finite value to saturate.
template <int exponent_bits, int mantissa_bits, unsigned largest> struct NarrowFormat {
    static constexpr int dropped_bits = 23 - mantissa_bits, sign_position = exponent_bits + mantissa_bits;
    static constexpr unsigned magnitude_mask = (1u << sign_position) - 1;
    static constexpr unsigned rebias = (128u - (1u << (exponent_bits - 1))) << 23;
    static constexpr unsigned least_normal = rebias + (1u << 23);  // as a float's bits
    // Adding this float leaves a denormal's mantissa, rounded by the hardware, in the low bits.
    static constexpr unsigned denormal_shifter = least_normal + (dropped_bits << 23);
    // e4m3 has no infinity, and uses its top exponent for numbers.
    static constexpr unsigned first_special =
        exponent_bits == 4 ? magnitude_mask : magnitude_mask >> mantissa_bits << mantissa_bits;

    static __forceinline__ unsigned encode(float x) {
        unsigned bits = bit_cast<unsigned>(x), magnitude = bits & 0x7fffffff;
        unsigned below_half = (1u << (dropped_bits - 1)) - 1, odd = magnitude >> dropped_bits & 1;
        unsigned code = (magnitude - rebias + below_half + odd) >> dropped_bits;
        if constexpr (rebias != 0) {
            float shifted = bit_cast<float>(magnitude) + bit_cast<float>(denormal_shifter);
            code = magnitude < least_normal ? bit_cast<unsigned>(shifted) - denormal_shifter : code;
        }
        code = (code < largest ? code : largest) | bits >> 31 << sign_position;
        return magnitude > 0x7f800000 ? magnitude_mask : code;
    }

    static __forceinline__ float decode(unsigned code) {
        if constexpr (rebias == 0) return bit_cast<float>(code << dropped_bits);
        unsigned magnitude = code & magnitude_mask, widened = magnitude << dropped_bits;
        float denormal = bit_cast<float>(widened + least_normal) - bit_cast<float>(least_normal);
        unsigned bits = magnitude >> mantissa_bits ? widened + rebias : bit_cast<unsigned>(denormal);
        bits |= magnitude >= first_special ? 0x7f800000 : 0;
        return bit_cast<float>(bits | code >> sign_position << 31);
    }
};

// x * y + z for operands so narrow that the product is exact, rounded to odd.
inline double fma_to_odd(double x, double y, double z) {
    double product = x * y, sum = product + z, z_part = sum - product;
    double error = (product - (sum - z_part)) + (z - z_part);
    if (!(__builtin_fabs(error) > 0)) return sum;
    return bit_cast<double>((bit_cast<unsigned long long>(sum) - ((error < 0) != (sum < 0))) | 1);
}

}  // namespace cubepack::cpu

#endif
