// Division by a run-time constant, as a multiplication and a shift. Exact for every dividend of its type.
#ifndef CUBEPACK_DIVMOD_H
#define CUBEPACK_DIVMOD_H
#include "cubepack/types.h"

namespace cubepack {

template <class Unsigned> struct QuotientAndRemainder { Unsigned quotient, remainder; };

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
