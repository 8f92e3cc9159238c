// Fast, rounding and reinterpreting intrinsics for float and double.
#ifndef CUBEPACK_CPU_FLOAT_INTRINSICS_H
#define CUBEPACK_CPU_FLOAT_INTRINSICS_H

#include "cubepack/cpu/standard_math.h"

namespace cubepack::cpu {

// Stops the compiler from fusing the operation that made `x` with the one that uses it.
template <class Ty> __forceinline__ Ty unfused(Ty x) {
#ifdef __x86_64__
    asm("" : "+x"(x));
#else
    asm("" : "+w"(x));
#endif
    return x;
}

// Truncates and saturates. For NaN a GPU gives the top bit alone if either type is 64 bits wide, else 0.
// Its cast always fits, and the check of casts.h would keep it from being vectorized.
template <class Integer, class Real>
__attribute__((no_sanitize("float-cast-overflow"))) __forceinline__ Integer to_integer(Real x) {
    constexpr Integer top_bit = Integer(1ull << (8 * sizeof(Integer) - 1));
    constexpr Integer least = top_bit < 0 ? top_bit : 0, greatest = Integer(~least);
    if (x != x) return sizeof(Integer) == 8 || sizeof(Real) == 8 ? top_bit : 0;
    return x <= Real(least) ? least : x >= Real(greatest) ? greatest : Integer(x);
}

}  // namespace cubepack::cpu

// glibc's <math.h> declares these names too but does not export them, so they are defined to match it.
extern "C" {
__forceinline__ float __expf(float x) noexcept { return expf(x); }
__forceinline__ float __exp10f(float x) noexcept { return exp10f(x); }
__forceinline__ float __logf(float x) noexcept { return logf(x); }
__forceinline__ float __log2f(float x) noexcept { return log2f(x); }
__forceinline__ float __log10f(float x) noexcept { return log10f(x); }
__forceinline__ float __sinf(float x) noexcept { return sinf(x); }
__forceinline__ float __cosf(float x) noexcept { return cosf(x); }
__forceinline__ float __tanf(float x) noexcept { return tanf(x); }
__forceinline__ float __tanhf(float x) noexcept { return tanhf(x); }
// A GPU computes exp2(y * log2(x)), which has no value for a negative x, nor where that product has none.
__forceinline__ float __powf(float x, float y) noexcept {
    const bool has_value = x == 1 ? __builtin_isfinite(y) : x > 0 && x < __builtin_inff() ? true : x >= 0 && y != 0;
    return has_value ? powf(fabsf(x), y) : __builtin_nanf("");
}
__forceinline__ void __sincosf(float x, float* sine, float* cosine) noexcept { sincosf(x, sine, cosine); }
}

// A GPU multiplies by the reciprocal, which is zero past 2^126.
__forceinline__ float __fdividef(float x, float y) { return fabsf(y) > 0x1p126f ? x * copysignf(0, y) : x / y; }
__forceinline__ float __saturatef(float x) { return x > 0 ? (x < 1 ? x : 1) : 0; }
__forceinline__ float __frsqrt_rn(float x) { return 1 / sqrt(double(x)); }
__forceinline__ float __fmaf_rn(float x, float y, float z) { return fmaf(x, y, z); }
__forceinline__ double __fma_rn(double x, double y, double z) { return fma(x, y, z); }

#define CUBEPACK_ROUNDED_ARITHMETIC(prefix, T)                                           \
    __forceinline__ T prefix##add_rn(T x, T y) {                                         \
        return cubepack::cpu::unfused(x) + cubepack::cpu::unfused(y);                    \
    }                                                                                    \
    __forceinline__ T prefix##sub_rn(T x, T y) { return prefix##add_rn(x, -y); }         \
    __forceinline__ T prefix##mul_rn(T x, T y) { return cubepack::cpu::unfused(x * y); } \
    __forceinline__ T prefix##div_rn(T x, T y) { return x / y; }                         \
    __forceinline__ T prefix##rcp_rn(T x) { return 1 / x; }                              \
    __forceinline__ T prefix##sqrt_rn(T x) { return sqrt(x); }

CUBEPACK_ROUNDED_ARITHMETIC(__f, float)
CUBEPACK_ROUNDED_ARITHMETIC(__d, double)
#undef CUBEPACK_ROUNDED_ARITHMETIC

#define CUBEPACK_CONVERSIONS(Real, name, Integer)                                                          \
    inline Integer __##Real##2##name##_rz(Real x) { return cubepack::cpu::to_integer<Integer>(x); }        \
    inline Integer __##Real##2##name##_rn(Real x) { return cubepack::cpu::to_integer<Integer>(rint(x)); }  \
    inline Integer __##Real##2##name##_rd(Real x) { return cubepack::cpu::to_integer<Integer>(floor(x)); } \
    inline Integer __##Real##2##name##_ru(Real x) { return cubepack::cpu::to_integer<Integer>(ceil(x)); }  \
    inline Real __##name##2##Real##_rn(Integer x) { return Real(x); }

CUBEPACK_CONVERSIONS(float, int, int)
CUBEPACK_CONVERSIONS(float, uint, unsigned)
CUBEPACK_CONVERSIONS(float, ll, long long)
CUBEPACK_CONVERSIONS(float, ull, unsigned long long)
CUBEPACK_CONVERSIONS(double, int, int)
CUBEPACK_CONVERSIONS(double, uint, unsigned)
CUBEPACK_CONVERSIONS(double, ll, long long)
CUBEPACK_CONVERSIONS(double, ull, unsigned long long)
#undef CUBEPACK_CONVERSIONS

inline float __double2float_rn(double x) { return float(x); }

inline float __double2float_rd(double x) {
    return float(x) > x ? nextafterf(float(x), -__builtin_inff()) : float(x);
}

inline float __double2float_ru(double x) { return -__double2float_rd(-x); }
inline float __double2float_rz(double x) { return x < 0 ? __double2float_ru(x) : __double2float_rd(x); }

__forceinline__ int __float_as_int(float x) { return cubepack::cpu::bit_cast<int>(x); }
__forceinline__ unsigned __float_as_uint(float x) { return cubepack::cpu::bit_cast<unsigned>(x); }
__forceinline__ float __int_as_float(int x) { return cubepack::cpu::bit_cast<float>(x); }
__forceinline__ float __uint_as_float(unsigned x) { return cubepack::cpu::bit_cast<float>(x); }
__forceinline__ long long __double_as_longlong(double x) { return cubepack::cpu::bit_cast<long long>(x); }
__forceinline__ double __longlong_as_double(long long x) { return cubepack::cpu::bit_cast<double>(x); }
__forceinline__ int __double2hiint(double x) { return int(__double_as_longlong(x) >> 32); }
__forceinline__ int __double2loint(double x) { return int(__double_as_longlong(x)); }

__forceinline__ double __hiloint2double(int high, int low) {
    return __longlong_as_double(1ull * unsigned(high) << 32 | unsigned(low));
}

#endif
