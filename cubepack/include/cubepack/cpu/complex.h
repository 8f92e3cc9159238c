// cupy/complex.cuh for the CPU: complex<Ty>, laid out as NumPy's complex types are.
#ifndef CUBEPACK_CPU_COMPLEX_H
#define CUBEPACK_CPU_COMPLEX_H

#include "cubepack/cpu/builtins.h"

// The namespace that CuPy's type is in, so that a kernel's parameter types have one name on both back ends.
namespace thrust {

template <class Ty> struct alignas(2 * sizeof(Ty)) complex {
    using value_type = Ty;

    complex() = default;
    constexpr complex(const Ty& real, const Ty& imag = Ty()) : real_(real), imag_(imag) {}
    template <class Other> constexpr complex(const complex<Other>& z)
        : real_(Ty(z.real())), imag_(Ty(z.imag())) {}

    constexpr Ty real() const { return real_; }
    constexpr Ty imag() const { return imag_; }
    void real(Ty value) { real_ = value; }
    void imag(Ty value) { imag_ = value; }

    complex& operator+=(const complex& z) { return *this = *this + z; }
    complex& operator-=(const complex& z) { return *this = *this - z; }
    complex& operator*=(const complex& z) { return *this = *this * z; }
    complex& operator/=(const complex& z) { return *this = *this / z; }

private:
    Ty real_, imag_;
};

template <class Ty> Ty real(const complex<Ty>& z) { return z.real(); }
template <class Ty> Ty imag(const complex<Ty>& z) { return z.imag(); }
template <class Ty> Ty abs(const complex<Ty>& z) { return ::hypot(z.real(), z.imag()); }
template <class Ty> Ty arg(const complex<Ty>& z) { return ::atan2(z.imag(), z.real()); }
template <class Ty> Ty norm(const complex<Ty>& z) { return z.real() * z.real() + z.imag() * z.imag(); }
template <class Ty> complex<Ty> conj(const complex<Ty>& z) { return {z.real(), -z.imag()}; }
template <class Ty> complex<Ty> operator+(const complex<Ty>& z) { return z; }
template <class Ty> complex<Ty> operator-(const complex<Ty>& z) { return {-z.real(), -z.imag()}; }

template <class Ty> complex<Ty> polar(const Ty& magnitude, const Ty& angle = 0) {
    return {magnitude * ::cos(angle), magnitude * ::sin(angle)};
}

template <class Ty> complex<Ty> operator+(const complex<Ty>& a, const complex<Ty>& b) {
    return {a.real() + b.real(), a.imag() + b.imag()};
}

template <class Ty> complex<Ty> operator-(const complex<Ty>& a, const complex<Ty>& b) { return a + -b; }

template <class Ty> complex<Ty> operator*(const complex<Ty>& a, const complex<Ty>& b) {
    return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

template <class Ty> complex<Ty> operator*(const complex<Ty>& z, const Ty& x) {
    return {z.real() * x, z.imag() * x};
}

template <class Ty> complex<Ty> operator/(const complex<Ty>& z, const Ty& x) {
    return {z.real() / x, z.imag() / x};
}

template <class Ty> complex<Ty> operator+(const complex<Ty>& z, const Ty& x) {
    return {z.real() + x, z.imag()};
}
template <class Ty> complex<Ty> operator+(const Ty& x, const complex<Ty>& z) { return z + x; }
template <class Ty> complex<Ty> operator-(const complex<Ty>& z, const Ty& x) { return z + -x; }
template <class Ty> complex<Ty> operator-(const Ty& x, const complex<Ty>& z) { return -z + x; }
template <class Ty> complex<Ty> operator*(const Ty& x, const complex<Ty>& z) { return z * x; }
template <class Ty> complex<Ty> operator/(const Ty& x, const complex<Ty>& z) { return complex<Ty>(x) / z; }

// Scaled first, so that the divisor's norm neither overflows nor underflows.
template <class Ty> complex<Ty> operator/(const complex<Ty>& a, const complex<Ty>& b) {
    Ty scale = ::fmax(::fabs(b.real()), ::fabs(b.imag()));
    return a / scale * conj(b / scale) / norm(b / scale);
}

template <class Ty> bool operator==(const complex<Ty>& a, const complex<Ty>& b) {
    return a.real() == b.real() && a.imag() == b.imag();
}

template <class Ty> bool operator==(const complex<Ty>& z, const Ty& x) { return z == complex<Ty>(x); }
template <class Ty> bool operator==(const Ty& x, const complex<Ty>& z) { return z == x; }
template <class Ty> bool operator!=(const complex<Ty>& a, const complex<Ty>& b) { return !(a == b); }
template <class Ty> bool operator!=(const complex<Ty>& z, const Ty& x) { return !(z == x); }
template <class Ty> bool operator!=(const Ty& x, const complex<Ty>& z) { return !(z == x); }

// The C library's functions, reached as built-ins since <complex.h> would define `complex` and `I`.
#define CUBEPACK_COMPLEX_FUNCTION(name)                          \
    template <class Ty> complex<Ty> name(const complex<Ty>& z) { \
        __complex__ double value = {z.real(), z.imag()};         \
        value = __builtin_c##name(value);                        \
        return {Ty(__real__ value), Ty(__imag__ value)};         \
    }

CUBEPACK_COMPLEX_FUNCTION(exp)
CUBEPACK_COMPLEX_FUNCTION(log)
CUBEPACK_COMPLEX_FUNCTION(sqrt)
CUBEPACK_COMPLEX_FUNCTION(sin)
CUBEPACK_COMPLEX_FUNCTION(cos)
CUBEPACK_COMPLEX_FUNCTION(tan)
CUBEPACK_COMPLEX_FUNCTION(asin)
CUBEPACK_COMPLEX_FUNCTION(acos)
CUBEPACK_COMPLEX_FUNCTION(atan)
CUBEPACK_COMPLEX_FUNCTION(sinh)
CUBEPACK_COMPLEX_FUNCTION(cosh)
CUBEPACK_COMPLEX_FUNCTION(tanh)
CUBEPACK_COMPLEX_FUNCTION(asinh)
CUBEPACK_COMPLEX_FUNCTION(acosh)
CUBEPACK_COMPLEX_FUNCTION(atanh)
#undef CUBEPACK_COMPLEX_FUNCTION

template <class Ty> complex<Ty> log10(const complex<Ty>& z) { return log(z) / Ty(2.30258509299404568402); }
template <class Ty> complex<Ty> pow(const complex<Ty>& z, const complex<Ty>& w) { return exp(log(z) * w); }
template <class Ty> complex<Ty> pow(const complex<Ty>& z, const Ty& x) { return exp(log(z) * x); }
template <class Ty> complex<Ty> pow(const Ty& x, const complex<Ty>& z) { return pow(complex<Ty>(x), z); }

template <class Ty> bool isnan(const complex<Ty>& z) { return ::isnan(z.real()) || ::isnan(z.imag()); }
template <class Ty> bool isinf(const complex<Ty>& z) { return ::isinf(z.real()) || ::isinf(z.imag()); }
template <class Ty> bool isfinite(const complex<Ty>& z) { return !isnan(z) && !isinf(z); }

}  // namespace thrust

// The functions are found through their arguments.
using thrust::complex;

#endif
