// e8m0: a block's scale, a power of two from 2^-127 to 2^127, or NaN. CUDA has its own only from 12.8.
#ifndef CUBEPACK_E8M0_H
#define CUBEPACK_E8M0_H
#include "cubepack/narrow.h"

namespace cubepack {

struct e8m0 {
    u8 bits;

    e8m0() = default;

    // As __nv_fp8_e8m0 does, it rounds the magnitude up, so that what is divided by it fits, and saturates.
    template <class Elem, When<is_real<Elem>> = 0>
    CUBEPACK_INLINE e8m0(Elem value) : bits(rounded_up(If<is_narrow<Elem> || is_among<Elem, f32>, f32, f64>(value))) {}

    CUBEPACK_INLINE operator f32() const {
        return __uint_as_float(bits == 0 ? 0x400000u : bits == 0xff ? 0x7fc00000u : u32(bits) << 23);
    }

  private:
    static CUBEPACK_INLINE u8 rounded_up(f32 value) {
        const u32 size = __float_as_uint(value) & 0x7fffffffu, exponent = (size + 0x7fffffu) >> 23;
        return size > 0x7f800000u ? 0xff : size <= 0x400000u ? 0 : exponent < 0xfe ? exponent : 0xfe;
    }

    static CUBEPACK_INLINE u8 rounded_up(f64 value) {
        const u64 size = u64(__double_as_longlong(value)) & ~0ull >> 1;
        const int exponent = int((size + (1ull << 52) - 1) >> 52) - 1023 + 127;
        return size > 0x7ffull << 52 ? 0xff : exponent < 0 ? 0 : exponent < 0xfe ? exponent : 0xfe;
    }
};

}  // namespace cubepack

using cubepack::e8m0;  // only here, since a kernel that does not use it may have its own

#endif
