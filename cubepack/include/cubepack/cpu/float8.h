// cuda_fp8.h for the CPU: storage types with explicit conversions and no arithmetic.
#ifndef CUBEPACK_CPU_FLOAT8_H
#define CUBEPACK_CPU_FLOAT8_H

#include "cubepack/cpu/bfloat16.h"

using __nv_fp8_storage_t = unsigned char;

namespace cubepack::cpu {

template <class Format> struct Float8 {
    template <class Ty> static constexpr bool is_real = one_of<Ty, float, double, __half, __nv_bfloat16>;

    __nv_fp8_storage_t __x;

    Float8() = default;
    __forceinline__ explicit Float8(float x) : __x(Format::encode(x)) {}
    __forceinline__ explicit Float8(__half x) : Float8(float(x)) {}
    __forceinline__ explicit Float8(__nv_bfloat16 x) : Float8(float(x)) {}

    template <class Ty, If<same<Ty, double> || is_integer<Ty>> = 0>
    __forceinline__ explicit Float8(Ty x) : Float8(round_to_odd(x)) {}

    template <class Ty, If<is_real<Ty> || is_integer<Ty>> = 0> __forceinline__ explicit operator Ty() const {
        float value = Format::decode(__x);
        if constexpr (is_real<Ty> || same<Ty, bool>) return Ty(value);
        else return to_integer<Ty>(value);
    }
};

}  // namespace cubepack::cpu

// Both saturate: what is too large, infinity included, becomes the largest finite value.
struct __nv_fp8_e4m3 : cubepack::cpu::Float8<cubepack::cpu::NarrowFormat<4, 3, 0x7e>> {
    __nv_fp8_e4m3() = default;
    using Float8::Float8;
};

struct __nv_fp8_e5m2 : cubepack::cpu::Float8<cubepack::cpu::NarrowFormat<5, 2, 0x7b>> {
    __nv_fp8_e5m2() = default;
    using Float8::Float8;
};

#endif
