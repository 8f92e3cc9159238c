// c64 and c128.
#ifndef CUBEPACK_COMPLEX_H
#define CUBEPACK_COMPLEX_H
#include "cubepack/complex_math.h"

namespace cubepack {

template <class Elem> struct alignas(2 * sizeof(Elem)) Complex {
    Elem re, im;

    Complex() = default;
    CUBEPACK_INLINE constexpr Complex(Elem real, Elem imag = 0) : re(real), im(imag) {}
    template <class Other> CUBEPACK_INLINE constexpr Complex(Complex<Other> z) : re(Elem(z.re)), im(Elem(z.im)) {}

    CUBEPACK_INLINE constexpr Elem real() const { return re; }
    CUBEPACK_INLINE constexpr Elem imag() const { return im; }
    template <class Other> CUBEPACK_INLINE Complex& operator+=(Other z) { return *this = *this + z; }
    template <class Other> CUBEPACK_INLINE Complex& operator-=(Other z) { return *this = *this - z; }
    template <class Other> CUBEPACK_INLINE Complex& operator*=(Other z) { return *this = *this * z; }
    template <class Other> CUBEPACK_INLINE Complex& operator/=(Other z) { return *this = *this / z; }

    friend CUBEPACK_INLINE Complex operator-(Complex z) { return {-z.re, -z.im}; }
    friend CUBEPACK_INLINE Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
    friend CUBEPACK_INLINE Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
    friend CUBEPACK_INLINE Complex operator+(Complex a, Elem b) { return {a.re + b, a.im}; }
    friend CUBEPACK_INLINE Complex operator+(Elem a, Complex b) { return {a + b.re, b.im}; }
    friend CUBEPACK_INLINE Complex operator-(Complex a, Elem b) { return {a.re - b, a.im}; }
    friend CUBEPACK_INLINE Complex operator-(Elem a, Complex b) { return {a - b.re, -b.im}; }
    friend CUBEPACK_INLINE Complex operator*(Complex a, Elem b) { return {a.re * b, a.im * b}; }
    friend CUBEPACK_INLINE Complex operator*(Elem a, Complex b) { return b * a; }
    friend CUBEPACK_INLINE Complex operator/(Complex a, Elem b) { return {a.re / b, a.im / b}; }
    friend CUBEPACK_INLINE Complex operator/(Elem a, Complex b) { return Complex(a) / b; }
    friend CUBEPACK_INLINE bool operator==(Complex a, Complex b) { return a.re == b.re && a.im == b.im; }
    friend CUBEPACK_INLINE bool operator!=(Complex a, Complex b) { return !(a == b); }

    friend CUBEPACK_INLINE Complex operator*(Complex a, Complex b) {
        return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
    }

    friend CUBEPACK_INLINE Complex operator/(Complex a, Complex b) { return complex_math::divided(a, b); }

    friend CUBEPACK_INLINE Elem real(Complex z) { return z.re; }
    friend CUBEPACK_INLINE Elem imag(Complex z) { return z.im; }
    friend CUBEPACK_INLINE Elem norm(Complex z) { return z.re * z.re + z.im * z.im; }
    friend CUBEPACK_INLINE Elem abs(Complex z) { return ::hypot(z.re, z.im); }
    friend CUBEPACK_INLINE Elem arg(Complex z) { return ::atan2(z.im, z.re); }
    friend CUBEPACK_INLINE Complex conj(Complex z) { return {z.re, -z.im}; }
    friend CUBEPACK_INLINE Complex exp(Complex z) { return complex_math::exponential(z); }
    friend CUBEPACK_INLINE Complex log(Complex z) { return complex_math::logarithm(z); }
    friend CUBEPACK_INLINE Complex sqrt(Complex z) { return complex_math::root(z); }
};

// c64 with c128 gives c128.
#define CUBEPACK_MIXED(op)                                                                       \
    template <class Left, class Right, When<!is_same<Left, Right>> = 0>                          \
    CUBEPACK_INLINE auto operator op(Complex<Left> a, Complex<Right> b) {                        \
        return Complex<decltype(Left() + Right())>(a) op Complex<decltype(Left() + Right())>(b); \
    }
CUBEPACK_MIXED(+) CUBEPACK_MIXED(-) CUBEPACK_MIXED(*) CUBEPACK_MIXED(/) CUBEPACK_MIXED(==) CUBEPACK_MIXED(!=)
#undef CUBEPACK_MIXED

}  // namespace cubepack

#endif
