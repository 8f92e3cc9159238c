// The C library's math, with CUDA's float overloads. The overloads are templates so that they give way to
// those of <cmath> and <math.h> instead of clashing with them.
#ifndef CUBEPACK_CPU_STANDARD_MATH_H
#define CUBEPACK_CPU_STANDARD_MATH_H

#include "cubepack/cpu/traits.h"

#define CUBEPACK_IF_FLOAT template <class Ty, cubepack::cpu::If<cubepack::cpu::same<Ty, float>> = 0>
#define CUBEPACK_IF_REAL template <class Ty, cubepack::cpu::If<cubepack::cpu::one_of<Ty, float, double>> = 0>

// `signature(T)` spells the declaration for double and for float.
#define CUBEPACK_LIBM(name, signature, ...)        \
    extern "C" signature(name, double) noexcept;   \
    extern "C" signature(name##f, float) noexcept; \
    CUBEPACK_IF_FLOAT __forceinline__ signature(name, Ty) { return name##f(__VA_ARGS__); }

#define CUBEPACK_OF_X(name, T) T name(T x)
#define CUBEPACK_OF_XY(name, T) T name(T x, T y)
#define CUBEPACK_OF_XYZ(name, T) T name(T x, T y, T z)
#define CUBEPACK_OF_XN(name, T) T name(T x, int n)
#define CUBEPACK_OF_X_INT_OUT(name, T) T name(T x, int* out)
#define CUBEPACK_OF_XY_INT_OUT(name, T) T name(T x, T y, int* out)
#define CUBEPACK_OF_X_OUT(name, T) T name(T x, T* out)
#define CUBEPACK_OF_X_TWO_OUT(name, T) void name(T x, T* first, T* second)
#define CUBEPACK_INT_OF_X(name, T) int name(T x)
#define CUBEPACK_LONG_OF_X(name, T) long name(T x)
#define CUBEPACK_LONG_LONG_OF_X(name, T) long long name(T x)
#define CUBEPACK_UNARY(name) CUBEPACK_LIBM(name, CUBEPACK_OF_X, x)
#define CUBEPACK_BINARY(name) CUBEPACK_LIBM(name, CUBEPACK_OF_XY, x, y)

CUBEPACK_UNARY(sin) CUBEPACK_UNARY(cos) CUBEPACK_UNARY(tan)
CUBEPACK_UNARY(asin) CUBEPACK_UNARY(acos) CUBEPACK_UNARY(atan)
CUBEPACK_UNARY(sinh) CUBEPACK_UNARY(cosh) CUBEPACK_UNARY(tanh)
CUBEPACK_UNARY(asinh) CUBEPACK_UNARY(acosh) CUBEPACK_UNARY(atanh)
CUBEPACK_UNARY(exp) CUBEPACK_UNARY(exp2) CUBEPACK_UNARY(exp10) CUBEPACK_UNARY(expm1)
CUBEPACK_UNARY(log) CUBEPACK_UNARY(log2) CUBEPACK_UNARY(log10) CUBEPACK_UNARY(log1p) CUBEPACK_UNARY(logb)
CUBEPACK_UNARY(sqrt) CUBEPACK_UNARY(cbrt) CUBEPACK_UNARY(fabs)
CUBEPACK_UNARY(erf) CUBEPACK_UNARY(erfc) CUBEPACK_UNARY(lgamma) CUBEPACK_UNARY(tgamma)
CUBEPACK_UNARY(j0) CUBEPACK_UNARY(j1) CUBEPACK_UNARY(y0) CUBEPACK_UNARY(y1)
CUBEPACK_UNARY(floor) CUBEPACK_UNARY(ceil) CUBEPACK_UNARY(trunc)
CUBEPACK_UNARY(round) CUBEPACK_UNARY(rint) CUBEPACK_UNARY(nearbyint)
CUBEPACK_BINARY(atan2) CUBEPACK_BINARY(hypot) CUBEPACK_BINARY(pow)
CUBEPACK_BINARY(fmod) CUBEPACK_BINARY(remainder) CUBEPACK_BINARY(fdim)
CUBEPACK_BINARY(fmin) CUBEPACK_BINARY(fmax) CUBEPACK_BINARY(copysign) CUBEPACK_BINARY(nextafter)
CUBEPACK_LIBM(fma, CUBEPACK_OF_XYZ, x, y, z)
CUBEPACK_LIBM(ldexp, CUBEPACK_OF_XN, x, n)
CUBEPACK_LIBM(scalbn, CUBEPACK_OF_XN, x, n)
CUBEPACK_LIBM(frexp, CUBEPACK_OF_X_INT_OUT, x, out)
CUBEPACK_LIBM(remquo, CUBEPACK_OF_XY_INT_OUT, x, y, out)
CUBEPACK_LIBM(modf, CUBEPACK_OF_X_OUT, x, out)
CUBEPACK_LIBM(sincos, CUBEPACK_OF_X_TWO_OUT, x, first, second)
CUBEPACK_LIBM(ilogb, CUBEPACK_INT_OF_X, x)
CUBEPACK_LIBM(lrint, CUBEPACK_LONG_OF_X, x)
CUBEPACK_LIBM(lround, CUBEPACK_LONG_OF_X, x)
CUBEPACK_LIBM(llrint, CUBEPACK_LONG_LONG_OF_X, x)
CUBEPACK_LIBM(llround, CUBEPACK_LONG_LONG_OF_X, x)

#undef CUBEPACK_BINARY
#undef CUBEPACK_UNARY
#undef CUBEPACK_LONG_LONG_OF_X
#undef CUBEPACK_LONG_OF_X
#undef CUBEPACK_INT_OF_X
#undef CUBEPACK_OF_X_TWO_OUT
#undef CUBEPACK_OF_X_OUT
#undef CUBEPACK_OF_XY_INT_OUT
#undef CUBEPACK_OF_X_INT_OUT
#undef CUBEPACK_OF_XN
#undef CUBEPACK_OF_XYZ
#undef CUBEPACK_OF_XY
#undef CUBEPACK_OF_X
#undef CUBEPACK_LIBM

extern "C" {
long double jnl(int, long double) noexcept;
long double ynl(int, long double) noexcept;
double nan(const char*) noexcept;
float nanf(const char*) noexcept;
int abs(int) noexcept;
long labs(long) noexcept;
long long llabs(long long) noexcept;
}

namespace cubepack::cpu::math {

// A GPU saturates where the C library's result is unspecified, and gives the lowest value for a NaN.
constexpr long long saturated(double whole) {
    return whole >= 0x1p63 ? __LONG_LONG_MAX__ : whole >= -0x1p63 ? (long long)whole : -__LONG_LONG_MAX__ - 1;
}

}  // namespace cubepack::cpu::math

// <cmath> calls these by their built-in names.
#define __builtin_lrint(x) ::cubepack::cpu::math::saturated(__builtin_rint(x))
#define __builtin_lrintf(x) ::cubepack::cpu::math::saturated(__builtin_rintf(x))
#define __builtin_llrint(x) ::cubepack::cpu::math::saturated(__builtin_rint(x))
#define __builtin_llrintf(x) ::cubepack::cpu::math::saturated(__builtin_rintf(x))
#define __builtin_lround(x) ::cubepack::cpu::math::saturated(__builtin_round(x))
#define __builtin_lroundf(x) ::cubepack::cpu::math::saturated(__builtin_roundf(x))
#define __builtin_llround(x) ::cubepack::cpu::math::saturated(__builtin_round(x))
#define __builtin_llroundf(x) ::cubepack::cpu::math::saturated(__builtin_roundf(x))

#define CUBEPACK_TO_INTEGER(Integer, name)                                           \
    __forceinline__ Integer name(double x) noexcept { return __builtin_##name(x); } \
    __forceinline__ Integer name##f(float x) noexcept { return __builtin_##name##f(x); }

// CUDA has no Bessel functions of negative order.
#define CUBEPACK_BESSEL(name)                                                                                     \
    __forceinline__ double name(int n, double x) noexcept { return n < 0 ? __builtin_nan("") : name##l(n, x); } \
    __forceinline__ float name##f(int n, float x) noexcept { return name(n, x); }

extern "C" {
CUBEPACK_TO_INTEGER(long, lrint) CUBEPACK_TO_INTEGER(long, lround)
CUBEPACK_TO_INTEGER(long long, llrint) CUBEPACK_TO_INTEGER(long long, llround)
CUBEPACK_BESSEL(jn) CUBEPACK_BESSEL(yn)
}

#undef CUBEPACK_BESSEL
#undef CUBEPACK_TO_INTEGER

// The empty pack ranks this below <cmath>'s template for mixed types.
template <class Ty, class Power, class... None,
          cubepack::cpu::If<cubepack::cpu::same<Ty, float> && cubepack::cpu::same<Power, int>> = 0>
__forceinline__ float pow(Ty x, Power n, None...) { return powf(x, float(n)); }

CUBEPACK_IF_REAL __forceinline__ Ty abs(Ty x) { return fabs(x); }
template <class Ty, cubepack::cpu::If<cubepack::cpu::one_of<Ty, long, long long>> = 0>
__forceinline__ Ty abs(Ty x) { return x < 0 ? -x : x; }

CUBEPACK_IF_REAL __forceinline__ bool isnan(Ty x) { return __builtin_isnan(x); }
CUBEPACK_IF_REAL __forceinline__ bool isinf(Ty x) { return __builtin_isinf(x); }
CUBEPACK_IF_REAL __forceinline__ bool isfinite(Ty x) { return __builtin_isfinite(x); }
CUBEPACK_IF_REAL __forceinline__ bool signbit(Ty x) { return __builtin_signbit(x); }

#undef CUBEPACK_IF_REAL

#endif
