// Exact division by multiplying. A FastDivmod is a run-time constant, and takes every dividend of its type.
#ifndef CUBEPACK_DIVMOD_H
#define CUBEPACK_DIVMOD_H
#include "cubepack/types.h"

namespace cubepack {

template <class Unsigned> struct QuotientAndRemainder { Unsigned quotient, remainder; };

// For a divisor that nobody has prepared. Both numbers fit Index, and the divisor is not 0.
CUBEPACK_INLINE QuotientAndRemainder<Word> divide_indices(Word n, Word divisor) {
#ifndef CUBEPACK_CPU
    // A GPU has no integer division, and what the compiler writes for it allows for 0 and for 32 full bits.
    if constexpr (sizeof(Word) == 4) {
        float reciprocal;
        asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(float(divisor)));
        // Three roundings err by 2^-22 at most, so with 2^32 (1 - 2^-21) this is below 2^32 / divisor.
        u32 inverse = u32(reciprocal * 4294965248.0f);
        // After a step of Newton's it is still below, by under 1.51. With n < 2^31 the quotient is short by 0 or 1.
        inverse += __umulhi(inverse, inverse * (0 - u32(divisor)));
        Word quotient = __umulhi(u32(n), inverse), remainder = n - quotient * divisor;
        if (remainder >= divisor) ++quotient, remainder -= divisor;
        return {quotient, remainder};
    }
#endif
    return {n / divisor, n % divisor};
}

template <class Unsigned> struct FastDivmod {
    Unsigned divisor, multiplier;
    u32 shift_right;

    // A dividend wider than Unsigned, such as an Index at U64, is not cut short.
    template <class Num> using Result = If<(sizeof(Num) > sizeof(Unsigned)), u64, Unsigned>;

    template <class Num> CUBEPACK_INLINE Result<Num> div(Num dividend) const {
        static_assert(is_integer<Num>, "FastDivmod divides integers");
        Unsigned n = Unsigned(dividend);
        if constexpr (sizeof(Unsigned) == 4) {
            if constexpr (sizeof(Num) > 4) {
                if (u64(dividend) >> 32) return u64(dividend) / divisor;
            }
            return Unsigned((u64(__umulhi(n, multiplier)) + n) >> shift_right);
        } else {
            Unsigned high = __umul64hi(n, multiplier);
            // high + n needs 65 bits, so it is halved first.
            return shift_right ? (high + ((n - high) >> 1)) >> (shift_right - 1) : n;
        }
    }

    template <class Num> CUBEPACK_INLINE Result<Num> mod(Num n) const { return divmod(n).remainder; }

    template <class Num> CUBEPACK_INLINE QuotientAndRemainder<Result<Num>> divmod(Num n) const {
        Result<Num> quotient = div(n);
        return {quotient, Result<Num>(n) - quotient * divisor};
    }
};

}  // namespace cubepack

using cubepack::FastDivmod;

#endif
