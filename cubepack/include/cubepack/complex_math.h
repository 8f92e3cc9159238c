// Functions of c64 and c128. Branch cuts, infinities and signed zeros are NumPy's, which are C's, and no step
// overflows unless the result does.
#ifndef CUBEPACK_COMPLEX_MATH_H
#define CUBEPACK_COMPLEX_MATH_H
#include "cubepack/types.h"

#define CUBEPACK_OF_COMPLEX(name) template <class Real> CUBEPACK_INLINE Complex<Real> name(Complex<Real> z)

namespace cubepack::complex_math {

template <class Real> constexpr Real ln2 = Real(0.69314718055994530942);
template <class Real> constexpr Real half_pi = Real(1.57079632679489661923);
// Beside it, 1 is lost in rounding.
template <class Real> constexpr Real huge = Real(sizeof(Real) == 4 ? 0x1p26 : 0x1p56);
// e to this power does not yet overflow.
template <class Real> constexpr Real safe_exponent = sizeof(Real) == 4 ? 88 : 709;

CUBEPACK_OF_COMPLEX(swapped) { return {z.im, z.re}; }
template <class Real> CUBEPACK_INLINE Real larger_part(Complex<Real> z) { return ::fmax(::fabs(z.re), ::fabs(z.im)); }
template <class Real> CUBEPACK_INLINE bool finite(Complex<Real> z) { return ::isfinite(z.re) && ::isfinite(z.im); }

// z times e to the x.
template <class Real> CUBEPACK_INLINE Complex<Real> grown(Complex<Real> z, Real x) {
    if (!(x > safe_exponent<Real>)) return z * ::exp(x);
    const Real root = ::exp(x / 4);
    return z * root * root * root * root;
}

// Smith's method, which NumPy uses.
template <class Real> CUBEPACK_INLINE Complex<Real> divided_by_ratio(Complex<Real> a, Complex<Real> b) {
    if (::fabs(b.re) < ::fabs(b.im)) a = {a.im, -a.re}, b = {b.im, -b.re};
    const Real ratio = b.im / b.re;
    return Complex<Real>(a.re + a.im * ratio, a.im - a.re * ratio) / (b.re + b.im * ratio);
}

// Scaled first, so that squaring the divisor neither overflows nor underflows.
template <class Real> CUBEPACK_INLINE Complex<Real> divided(Complex<Real> a, Complex<Real> b) {
    const Real scale = larger_part(b);
    if (b.re == 0 && b.im == 0) return a / scale;
    const Complex<Real> unit = b / scale, quotient = a / scale * conj(unit) / norm(unit);
    return finite(quotient) ? quotient : divided_by_ratio(a, b);
}

CUBEPACK_OF_COMPLEX(exponential) {
    if (z.im == 0) return {::exp(z.re), z.im};
    if (::isinf(z.re) && !::isfinite(z.im)) return z.re < 0 ? Complex<Real>(0) : Complex<Real>(z.re, z.im - z.im);
    return grown<Real>({::cos(z.im), ::sin(z.im)}, z.re);
}

CUBEPACK_OF_COMPLEX(logarithm) {
    const Real large = larger_part(z), small = ::fabs(z.re) < ::fabs(z.im) ? z.re : z.im;
    if (large > Real(0.5) && large < 2 && finite(z))
        return {::log1p((large - 1) * (large + 1) + small * small) / 2, arg(z)};
    const int shift = large > huge<Real> ? -2 : large < 1 / huge<Real> ? 60 : 0;
    return {::log(abs(z * ::ldexp(Real(1), shift))) - shift * ln2<Real>, arg(z)};
}

CUBEPACK_OF_COMPLEX(root) {
    if (::isinf(z.im)) return {::fabs(z.im), z.im};
    const Real size = larger_part(z), scale = size > huge<Real> ? Real(0.5) : size < 1 / huge<Real> ? huge<Real> : 1;
    const Complex<Real> scaled = z * (scale * scale);
    const Real large = ::sqrt((abs(scaled) + ::fabs(scaled.re)) / 2) / scale;
    const Real small = large == 0 ? Real(0) : ::fabs(z.im) / (2 * large);
    return {z.re < 0 ? small : large, ::copysign(z.re < 0 ? large : small, z.im)};
}

// Small whole powers are multiplied out, so that they are exact where they can be.
template <class Real> CUBEPACK_INLINE Complex<Real> power(Complex<Real> z, Complex<Real> w) {
    if (w.re == 0 && w.im == 0) return 1;
    if (z.re == 0 && z.im == 0) return w.re > 0 ? Complex<Real>(0) : z / z.re;
    if (w.im != 0 || !(::fabs(w.re) < 100) || w.re != ::floor(w.re)) return exponential(w * logarithm(z));
    int rest = int(::fabs(w.re));
    for (; rest % 2 == 0; rest /= 2) z = z * z;
    Complex<Real> product = z;
    while (rest /= 2) {
        z = z * z;
        if (rest % 2) product = product * z;
    }
    return w.re < 0 ? Real(1) / product : product;
}

// (cosh x) a + i (sinh x) b
template <class Real> CUBEPACK_INLINE Complex<Real> hyperbolic(Real x, Real a, Real b) {
    if (::fabs(x) > safe_exponent<Real>) return grown<Real>({a / 2, (x < 0 ? -b : b) / 2}, ::fabs(x));
    return {::cosh(x) * a, ::sinh(x) * b};
}

CUBEPACK_OF_COMPLEX(of_sinh) {
    if (z.im == 0) return {::sinh(z.re), z.im};
    if (!::isfinite(z.im) && (z.re == 0 || ::isinf(z.re))) return {z.re, z.im - z.im};
    return swapped(hyperbolic(z.re, ::sin(z.im), ::cos(z.im)));
}

CUBEPACK_OF_COMPLEX(of_cosh) {
    if (z.im == 0) return {::cosh(z.re), ::copysign(Real(1), z.re) * z.im};
    if (!::isfinite(z.im) && z.re == 0) return {z.im - z.im, 0};
    if (!::isfinite(z.im) && ::isinf(z.re)) return {::fabs(z.re), z.im - z.im};
    return hyperbolic(z.re, ::cos(z.im), ::sin(z.im));
}

CUBEPACK_OF_COMPLEX(of_tanh) {
    if (z.im == 0) return {::tanh(z.re), z.im};
    if (!::isfinite(z.im) && ::isinf(z.re)) return {::copysign(Real(1), z.re), ::copysign(Real(0), z.im)};
    if (!::isfinite(z.im)) return {z.re == 0 ? z.re : z.im - z.im, z.im - z.im};
    const Real sine = ::sin(z.im), cosine = ::cos(z.im);
    if (::fabs(z.re) > 22) return {::copysign(Real(1), z.re), 4 * sine * cosine * ::exp(-2 * ::fabs(z.re))};
    const Real sinh_x = ::sinh(z.re);
    return Complex<Real>(sinh_x * ::cosh(z.re), sine * cosine) / (sinh_x * sinh_x + cosine * cosine);
}

// asin and acos follow Kahan, from the roots of 1 - z and 1 + z. These are the parts that they share.
template <class Real> struct Arc {
    Complex<Real> minus, plus;
    Real height;  // the imaginary part of asin
    bool far;

    CUBEPACK_INLINE explicit Arc(Complex<Real> z)
        : minus(root(Real(1) - z)), plus(root(Real(1) + z)), far(larger_part(z) > huge<Real>) {
        height = far ? ::copysign(logarithm(z).re + ln2<Real>, z.im) : ::asinh((conj(minus) * plus).im);
    }
};

CUBEPACK_OF_COMPLEX(of_asin) {
    const Arc<Real> arc(z);
    return {z.re == 0 ? z.re : ::atan2(z.re, arc.far ? ::fabs(z.im) : (arc.minus * arc.plus).re), arc.height};
}

CUBEPACK_OF_COMPLEX(of_acos) {
    const Arc<Real> arc(z);
    if (z.re == 0) return {half_pi<Real>, -arc.height};
    return {arc.far ? ::atan2(::fabs(z.im), z.re) : 2 * ::atan2(arc.minus.re, arc.plus.re), -arc.height};
}

CUBEPACK_OF_COMPLEX(of_acosh) {
    const Complex<Real> angle = of_acos(z);
    return {::fabs(angle.im), ::copysign(angle.re, z.im)};
}

CUBEPACK_OF_COMPLEX(of_atanh) {
    const Real x = ::fabs(z.re), y = z.im;
    if (x == 0) return {z.re, ::atan(y)};
    if (::isinf(x) || ::isinf(y)) return {::copysign(Real(0), z.re), y != y ? y : ::copysign(half_pi<Real>, y)};
    if (larger_part(z) > huge<Real> && finite(z)) return {(Real(1) / z).re, ::copysign(half_pi<Real>, y)};
    const Real twice = x == 1 && ::fabs(y) < 1 / huge<Real> ? ln2<Real> - ::log(::fabs(y))
                                                            : ::log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 2;
    const Real angle = x == 1 && y != 0 ? ::atan2(::copysign(Real(2), y), -::fabs(y))
                                        : ::atan2(2 * y, (1 - x) * (1 + x) - y * y);
    return {::copysign(twice / 2, z.re), angle / 2};
}

CUBEPACK_OF_COMPLEX(of_sin) { return swapped(of_sinh(swapped(z))); }
CUBEPACK_OF_COMPLEX(of_cos) { return of_cosh<Real>({-z.im, z.re}); }
CUBEPACK_OF_COMPLEX(of_tan) { return swapped(of_tanh(swapped(z))); }
CUBEPACK_OF_COMPLEX(of_asinh) { return swapped(of_asin(swapped(z))); }
CUBEPACK_OF_COMPLEX(of_atan) { return swapped(of_atanh(swapped(z))); }
CUBEPACK_OF_COMPLEX(of_log10) { return logarithm(z) * Real(0.43429448190325182765); }
template <class Real> CUBEPACK_INLINE bool of_isnan(Complex<Real> z) { return ::isnan(z.re) || ::isnan(z.im); }
template <class Real> CUBEPACK_INLINE bool of_isinf(Complex<Real> z) { return ::isinf(z.re) || ::isinf(z.im); }
template <class Real> CUBEPACK_INLINE bool of_isfinite(Complex<Real> z) { return finite(z); }

template <class Number> constexpr bool is_complex = is_among<Number, c64, c128>;

}  // namespace cubepack::complex_math

#undef CUBEPACK_OF_COMPLEX

// The empty packs rank these below any function of the same name that a preamble defines.
#define CUBEPACK_OF_COMPLEX(name)                                                                               \
    template <class Number, class... None, cubepack::When<cubepack::complex_math::is_complex<Number>> = 0>     \
    CUBEPACK_INLINE auto name(Number z, None...) { return cubepack::complex_math::of_##name(z); }
CUBEPACK_OF_COMPLEX(sin) CUBEPACK_OF_COMPLEX(cos) CUBEPACK_OF_COMPLEX(tan)
CUBEPACK_OF_COMPLEX(sinh) CUBEPACK_OF_COMPLEX(cosh) CUBEPACK_OF_COMPLEX(tanh)
CUBEPACK_OF_COMPLEX(asin) CUBEPACK_OF_COMPLEX(acos) CUBEPACK_OF_COMPLEX(atan)
CUBEPACK_OF_COMPLEX(asinh) CUBEPACK_OF_COMPLEX(acosh) CUBEPACK_OF_COMPLEX(atanh)
CUBEPACK_OF_COMPLEX(log10) CUBEPACK_OF_COMPLEX(isnan) CUBEPACK_OF_COMPLEX(isinf) CUBEPACK_OF_COMPLEX(isfinite)
#undef CUBEPACK_OF_COMPLEX

template <class Base, class Power, class... None,
          cubepack::When<cubepack::complex_math::is_complex<Base> || cubepack::complex_math::is_complex<Power>> = 0>
CUBEPACK_INLINE auto pow(Base z, Power w, None...) {
    using Result = decltype(z * w);
    return cubepack::complex_math::power(Result(z), Result(w));
}

#endif
