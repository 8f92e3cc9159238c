// The rest of CUDA's math functions. codegen/implicit.py includes this for a source that calls one.
// All are templates, which give way to a kernel's own.
#ifndef CUBEPACK_CPU_SPECIAL_MATH_H
#define CUBEPACK_CPU_SPECIAL_MATH_H

#include "cubepack/cpu/builtins.h"

namespace cubepack::cpu::math {

inline double erfcx(double x) {
    const long double wide = x;
    if (!(x > 12)) return double(__builtin_expl(wide * wide) * __builtin_erfcl(wide));
    long double sum = 1, term = 1;  // the asymptotic series
    for (int k = 1; k < 20; ++k) sum += term *= -(k - 0.5L) / (wide * wide);
    return double(sum / wide * (two_over_sqrt_pi / 2));
}

// The power series, whose terms all have one sign.
inline double bessel_i(int order, double x) {
    if (::fabs(x) > 720) return order ? x * __builtin_inf() : __builtin_inf();
    const long double half = x / 2.0L;
    long double term = order ? half : 1, sum = term;
    for (int k = 1; __builtin_fabsl(term) > 1e-20L * __builtin_fabsl(sum); ++k)
        sum += term *= half * half / (k * (k + order));
    return double(sum);
}

template <class Ty> double length(int count, const Ty* parts) {
    double total = 0;
    for (int k = 0; k < count; ++k) total = ::hypot(total, double(parts[k]));
    return total;
}

}  // namespace cubepack::cpu::math

#define CUBEPACK_SPECIAL(name, value)                                  \
    template <class = void> double name(double x) { return value; }    \
    template <class = void> float name##f(float x) { return value; }   \
    template <class Ty, cubepack::cpu::If<cubepack::cpu::same<Ty, float>> = 0> float name(Ty x) { return value; }
CUBEPACK_SPECIAL(erfcx, cubepack::cpu::math::erfcx(x))
CUBEPACK_SPECIAL(cyl_bessel_i0, cubepack::cpu::math::bessel_i(0, x))
CUBEPACK_SPECIAL(cyl_bessel_i1, cubepack::cpu::math::bessel_i(1, x))
#undef CUBEPACK_SPECIAL

#define CUBEPACK_SPECIAL(f, Real)                                                                                  \
    template <class = void> Real norm##f(int count, const Real* x) { return cubepack::cpu::math::length(count, x); } \
    template <class = void> Real rnorm##f(int count, const Real* x) {                                              \
        return 1 / cubepack::cpu::math::length(count, x);                                                          \
    }                                                                                                              \
    template <class = void> Real rnorm4d##f(Real x, Real y, Real z, Real w) { return 1 / norm4d(x, y, z, w); }     \
    extern "C" Real scalbln##f(Real, long) noexcept;
CUBEPACK_SPECIAL(, double)
CUBEPACK_SPECIAL(f, float)
#undef CUBEPACK_SPECIAL

template <class = void> double fdivide(double x, double y) { return x / y; }

#endif
