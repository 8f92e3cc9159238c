// Math that CUDA adds to the C library's.
#ifndef CUBEPACK_CPU_EXTRA_MATH_H
#define CUBEPACK_CPU_EXTRA_MATH_H

#include "cubepack/cpu/standard_math.h"

namespace cubepack::cpu::math {

constexpr double pi = 3.14159265358979323846, sqrt2 = 1.41421356237309504880;
constexpr double two_over_sqrt_pi = 1.12837916709551257390;

// Reduces the argument exactly, so that multiples of one half give exact results.
inline double sinpi(double x) {
    double turn = ::remainder(x, 2.0);
    if (::fabs(turn) > 0.5) turn = ::copysign(1.0, turn) - turn;
    return turn == 0 ? ::copysign(0.0, x) : ::sin(pi * turn);
}

inline double cospi(double x) {
    double turn = ::fabs(::remainder(x, 2.0));
    return turn < 0.25 ? ::cos(pi * turn) : ::sin(pi * (0.5 - turn));
}

// Newton's method on log(erfc), which is concave, so it converges from any start above the root.
inline double inverse_erfc_of_tail(double y) {
    if (y <= 0) return y == 0 ? __builtin_inf() : __builtin_nan("");
    double x = ::sqrt(-::log(y));
    for (int i = 0; i < 8; ++i) {
        // Near the end of a double's range, only a wider type keeps the digits.
        const bool is_far = y < 1e-290;
        const long double tail = is_far ? __builtin_erfcl(x) : ::erfc(x);
        const long double slope = is_far ? __builtin_expl(-x * x) : ::exp(-x * x);
        x += ::log(double(tail / y)) * double(tail / slope) / two_over_sqrt_pi;
    }
    return x;
}

inline double erfinv(double y) {
    if (::fabs(y) > 0.5) return ::copysign(inverse_erfc_of_tail(1 - ::fabs(y)), y);
    double x = y / two_over_sqrt_pi;
    for (int i = 0; i < 5; ++i) x -= (::erf(x) - y) * ::exp(x * x) / two_over_sqrt_pi;
    return x;
}

inline double erfcinv(double y) { return y < 0.5 ? inverse_erfc_of_tail(y) : erfinv(1 - y); }
// The tail magnifies the rounding of its argument, so for a double that is kept wider.
inline double normcdf(float x) { return 0.5 * ::erfc(-x / sqrt2); }
inline double normcdf(double x) {
    return x < -1 ? double(__builtin_erfcl(-x * 0.707106781186547524401L) / 2) : 0.5 * ::erfc(-x / sqrt2);
}
inline double normcdfinv(double p) { return 0 - sqrt2 * erfcinv(2 * p); }
inline double rcbrt(double x) { return 1 / ::cbrt(x); }
template <class Ty> __forceinline__ Ty rsqrt(Ty x) { return 1 / ::sqrt(x); }

// A NaN loses to a number, and -0 is below +0. Selects, unlike calls to fmin and fmax, vectorize.
template <class Ty> __forceinline__ Ty minimum(Ty a, Ty b) {
    if constexpr (is_integer<Ty>) return a < b ? a : b;
    else return (a < b) | (b != b) | ((a == b) & (::copysign(Ty(1), a) < 0)) ? a : b;
}

template <class Ty> __forceinline__ Ty maximum(Ty a, Ty b) {
    if constexpr (is_integer<Ty>) return a > b ? a : b;
    else return (a > b) | (b != b) | ((a == b) & (::copysign(Ty(1), a) > 0)) ? a : b;
}

}  // namespace cubepack::cpu::math

// Defined here because the C library's cost a call and may order the zeros either way.
extern "C" {
__forceinline__ float fminf(float a, float b) noexcept { return cubepack::cpu::math::minimum(a, b); }
__forceinline__ float fmaxf(float a, float b) noexcept { return cubepack::cpu::math::maximum(a, b); }
__forceinline__ double fmin(double a, double b) noexcept { return cubepack::cpu::math::minimum(a, b); }
__forceinline__ double fmax(double a, double b) noexcept { return cubepack::cpu::math::maximum(a, b); }
}

// All templates, since newer C libraries declare some of these names.
#define CUBEPACK_EXTRA(name)                                                                                \
    template <class = void> __forceinline__ float name##f(float x) { return cubepack::cpu::math::name(x); } \
    template <class = void> __forceinline__ double name(double x) { return cubepack::cpu::math::name(x); }  \
    CUBEPACK_IF_FLOAT __forceinline__ float name(Ty x) { return name##f(x); }

CUBEPACK_EXTRA(rsqrt) CUBEPACK_EXTRA(rcbrt) CUBEPACK_EXTRA(sinpi) CUBEPACK_EXTRA(cospi)
CUBEPACK_EXTRA(erfinv) CUBEPACK_EXTRA(erfcinv) CUBEPACK_EXTRA(normcdf) CUBEPACK_EXTRA(normcdfinv)
#undef CUBEPACK_EXTRA
#undef CUBEPACK_IF_FLOAT

inline void sincospi(double x, double* sine, double* cosine) { *sine = sinpi(x), *cosine = cospi(x); }
inline void sincospif(float x, float* sine, float* cosine) { *sine = sinpif(x), *cosine = cospif(x); }
inline void sincospi(float x, float* sine, float* cosine) { sincospif(x, sine, cosine); }
inline double rhypot(double x, double y) { return 1 / hypot(x, y); }
inline float rhypotf(float x, float y) { return rhypot(x, y); }
inline double norm3d(double x, double y, double z) { return hypot(hypot(x, y), z); }
inline float norm3df(float x, float y, float z) { return norm3d(x, y, z); }
inline double rnorm3d(double x, double y, double z) { return 1 / norm3d(x, y, z); }
inline float rnorm3df(float x, float y, float z) { return rnorm3d(x, y, z); }
inline double norm4d(double x, double y, double z, double w) { return hypot(hypot(x, y), hypot(z, w)); }
inline float norm4df(float x, float y, float z, float w) { return norm4d(x, y, z, w); }
inline float fdividef(float x, float y) { return x / y; }

#define CUBEPACK_MIN_MAX(prefix, Result, A, B)                                                          \
    __forceinline__ Result prefix##min(A a, B b) { return cubepack::cpu::math::minimum<Result>(a, b); } \
    __forceinline__ Result prefix##max(A a, B b) { return cubepack::cpu::math::maximum<Result>(a, b); }
#define CUBEPACK_MIN_MAX_PAIR(Weaker, Stronger)      \
    CUBEPACK_MIN_MAX(, Weaker, Weaker, Weaker)       \
    CUBEPACK_MIN_MAX(, Stronger, Stronger, Stronger) \
    CUBEPACK_MIN_MAX(, Stronger, Weaker, Stronger)   \
    CUBEPACK_MIN_MAX(, Stronger, Stronger, Weaker)

CUBEPACK_MIN_MAX_PAIR(int, unsigned)
CUBEPACK_MIN_MAX_PAIR(long, unsigned long)
CUBEPACK_MIN_MAX_PAIR(long long, unsigned long long)
CUBEPACK_MIN_MAX_PAIR(float, double)
CUBEPACK_MIN_MAX(u, unsigned, unsigned, unsigned)
CUBEPACK_MIN_MAX(ll, long long, long long, long long)
CUBEPACK_MIN_MAX(ull, unsigned long long, unsigned long long, unsigned long long)
#undef CUBEPACK_MIN_MAX_PAIR
#undef CUBEPACK_MIN_MAX

#endif
