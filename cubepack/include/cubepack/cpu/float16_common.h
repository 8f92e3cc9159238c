// What __half and __nv_bfloat16, and their pairs, have in common. Operators and overloaded intrinsics are
// friends of these bases, so only those that a kernel uses are compiled.
#ifndef CUBEPACK_CPU_FLOAT16_COMMON_H
#define CUBEPACK_CPU_FLOAT16_COMMON_H

#include "cubepack/cpu/builtins.h"
#include "cubepack/cpu/narrow_formats.h"

namespace cubepack::cpu::float16 {

#define CUBEPACK_EACH_INTEGER(apply)                                                                  \
    apply(char) apply(signed char) apply(unsigned char) apply(short) apply(unsigned short) apply(int) \
    apply(unsigned) apply(long) apply(unsigned long) apply(long long) apply(unsigned long long)

#define CUBEPACK_EACH_FUNCTION(apply)                                                                 \
    apply(sqrt, sqrtf) apply(rsqrt, rsqrtf) apply(rcp, __frcp_rn) apply(exp, expf) apply(exp2, exp2f) \
    apply(exp10, exp10f) apply(log, logf) apply(log2, log2f) apply(log10, log10f) apply(sin, sinf)    \
    apply(cos, cosf) apply(tanh, tanhf) apply(floor, floorf) apply(ceil, ceilf) apply(trunc, truncf)  \
    apply(rint, rintf) apply(tanh_approx, tanhf)

#define CUBEPACK_EACH_OPERATOR(apply) apply(+, add) apply(-, sub) apply(*, mul) apply(/, div)
#define CUBEPACK_EACH_COMPARISON(apply) \
    apply(eq) apply(ne) apply(lt) apply(le) apply(gt) apply(ge)

// Arithmetic is done in float, which is wide enough that rounding twice changes nothing.
template <class Half, class Raw, class Format> struct Scalar {
    unsigned short __x;

    Scalar() = default;
    constexpr Scalar(const Raw& raw) : __x(raw.x) {}
    __forceinline__ Scalar(float x) : __x(Format::encode(x)) {}
    __forceinline__ Scalar(double x) : Scalar(round_to_odd(x)) {}
    template <class OtherH, class OtherRaw, class OtherFormat>
    explicit Scalar(const Scalar<OtherH, OtherRaw, OtherFormat>& other) : Scalar(float(other)) {}
    __forceinline__ operator float() const { return Format::decode(__x); }
    __forceinline__ operator Raw() const { return {__x}; }
    __forceinline__ operator bool() const { return __x & 0x7fff; }

#define CUBEPACK_INTEGER(T)                                  \
    __forceinline__ Scalar(T x) : Scalar(round_to_odd(x)) {} \
    __forceinline__ operator T() const { return to_integer<T>(Format::decode(__x)); }
    CUBEPACK_EACH_INTEGER(CUBEPACK_INTEGER)
#undef CUBEPACK_INTEGER

#define CUBEPACK_OPERATOR(op, name)                                                                        \
    friend __forceinline__ Half operator op(const Half& a, const Half& b) { return float(a) op float(b); } \
    friend __forceinline__ Half& operator op##=(Half& a, const Half& b) { return a = a op b; }             \
    friend __forceinline__ Half __h##name(Half a, Half b) { return a op b; }                               \
    friend Half __h##name##_rn(Half a, Half b) { return a op b; }                                          \
    friend Half __h##name##_sat(Half a, Half b) { return __saturatef(a op b); }
    CUBEPACK_EACH_OPERATOR(CUBEPACK_OPERATOR)
#undef CUBEPACK_OPERATOR

#define CUBEPACK_COMPARISON(op) \
    friend __forceinline__ bool operator op(const Half& a, const Half& b) { return float(a) op float(b); }
    CUBEPACK_COMPARISON(==) CUBEPACK_COMPARISON(!=) CUBEPACK_COMPARISON(<)
    CUBEPACK_COMPARISON(<=) CUBEPACK_COMPARISON(>) CUBEPACK_COMPARISON(>=)
#undef CUBEPACK_COMPARISON

    friend bool __heq(Half a, Half b) { return a == b; }
    friend bool __hne(Half a, Half b) { return a < b || a > b; }
    friend bool __hlt(Half a, Half b) { return a < b; }
    friend bool __hle(Half a, Half b) { return a <= b; }
    friend bool __hgt(Half a, Half b) { return a > b; }
    friend bool __hge(Half a, Half b) { return a >= b; }
    friend bool __hisnan(Half a) { return a != a; }
    friend int __hisinf(Half a) { return __builtin_isinf(float(a)) ? (a.__x >> 15 ? -1 : 1) : 0; }

#define CUBEPACK_UNORDERED(name) \
    friend bool __h##name##u(Half a, Half b) { return a != a || b != b || __h##name(a, b); }
    CUBEPACK_EACH_COMPARISON(CUBEPACK_UNORDERED)
#undef CUBEPACK_UNORDERED

#define CUBEPACK_FUNCTION(name, function) friend Half h##name(Half a) { return ::function(float(a)); }
    CUBEPACK_EACH_FUNCTION(CUBEPACK_FUNCTION)
#undef CUBEPACK_FUNCTION

    friend Half operator+(const Half& a) { return a; }
    friend Half operator-(const Half& a) { return -float(a); }
    friend Half& operator++(Half& a) { return a += Half(1); }
    friend Half& operator--(Half& a) { return a -= Half(1); }
    friend Half operator++(Half& a, int) { Half old = a; return ++a, old; }
    friend Half operator--(Half& a, int) { Half old = a; return --a, old; }
    friend Half __hneg(Half a) { return -a; }
    friend Half __habs(Half a) { return ::fabsf(a); }
    friend Half __hmin(Half a, Half b) { return math::minimum<float>(a, b); }
    friend Half __hmax(Half a, Half b) { return math::maximum<float>(a, b); }
    friend Half __hmin_nan(Half a, Half b) { return a != a || b != b ? a + b : __hmin(a, b); }
    friend Half __hmax_nan(Half a, Half b) { return a != a || b != b ? a + b : __hmax(a, b); }
    friend Half __hfma(Half a, Half b, Half c) { return fma_to_odd(float(a), float(b), float(c)); }
    friend Half __hfma_sat(Half a, Half b, Half c) { return __saturatef(__hfma(a, b, c)); }
    friend Half __hfma_relu(Half a, Half b, Half c) { return __hmax_nan(__hfma(a, b, c), Half(0)); }
    friend __forceinline__ Half atomicAdd(Half* address, Half value) {
        return atomic_update(address, [=](Half old) { return old + value; });
    }
};

// Half2 has the members x and y, of type Half.
template <class Half2, class Half> struct Pair {
#define CUBEPACK_OPERATOR(op, name)                                                                    \
    friend Half2 operator op(const Half2& a, const Half2& b) { return Half2(a.x op b.x, a.y op b.y); } \
    friend Half2& operator op##=(Half2& a, const Half2& b) { return a = a op b; }                      \
    friend Half2 __h##name##2(Half2 a, Half2 b) { return a op b; }                                     \
    friend Half2 __h##name##2_rn(Half2 a, Half2 b) { return a op b; }                                  \
    friend Half2 __h##name##2_sat(Half2 a, Half2 b) {                                                  \
        return Half2(__h##name##_sat(a.x, b.x), __h##name##_sat(a.y, b.y));                            \
    }
    CUBEPACK_EACH_OPERATOR(CUBEPACK_OPERATOR)
#undef CUBEPACK_OPERATOR

#define CUBEPACK_COMPARISON(name)                                           \
    friend Half2 __h##name##2(Half2 a, Half2 b) {                           \
        return Half2(Half(__h##name(a.x, b.x)), Half(__h##name(a.y, b.y))); \
    }                                                                       \
    friend unsigned __h##name##2_mask(Half2 a, Half2 b) {                   \
        return 0xffffu * __h##name(a.x, b.x) | 0xffff0000u * __h##name(a.y, b.y); \
    }                                                                       \
    friend bool __hb##name##2(Half2 a, Half2 b) { return __h##name(a.x, b.x) && __h##name(a.y, b.y); }
#define CUBEPACK_UNORDERED(name) CUBEPACK_COMPARISON(name##u)
    CUBEPACK_EACH_COMPARISON(CUBEPACK_COMPARISON)
    CUBEPACK_EACH_COMPARISON(CUBEPACK_UNORDERED)
#undef CUBEPACK_UNORDERED
#undef CUBEPACK_COMPARISON

#define CUBEPACK_FUNCTION(name, function) \
    friend Half2 h2##name(Half2 a) { return Half2(h##name(a.x), h##name(a.y)); }
    CUBEPACK_EACH_FUNCTION(CUBEPACK_FUNCTION)
#undef CUBEPACK_FUNCTION

    friend bool operator==(const Half2& a, const Half2& b) { return __hbeq2(a, b); }
    friend bool operator!=(const Half2& a, const Half2& b) { return a.x != b.x && a.y != b.y; }
    friend bool operator<(const Half2& a, const Half2& b) { return __hblt2(a, b); }
    friend bool operator<=(const Half2& a, const Half2& b) { return __hble2(a, b); }
    friend bool operator>(const Half2& a, const Half2& b) { return __hbgt2(a, b); }
    friend bool operator>=(const Half2& a, const Half2& b) { return __hbge2(a, b); }
    friend Half2 operator+(const Half2& a) { return a; }
    friend Half2 operator-(const Half2& a) { return Half2(-a.x, -a.y); }
    friend Half2 __h2div(Half2 a, Half2 b) { return a / b; }
    friend Half2 __hneg2(Half2 a) { return -a; }
    friend Half2 __habs2(Half2 a) { return Half2(__habs(a.x), __habs(a.y)); }
    friend Half2 __hisnan2(Half2 a) { return __hneu2(a, a); }

#define CUBEPACK_VARIANT(suffix)                                                                              \
    friend Half2 __hmin2##suffix(Half2 a, Half2 b) { return {__hmin##suffix(a.x, b.x), __hmin##suffix(a.y, b.y)}; } \
    friend Half2 __hmax2##suffix(Half2 a, Half2 b) { return {__hmax##suffix(a.x, b.x), __hmax##suffix(a.y, b.y)}; }
    CUBEPACK_VARIANT() CUBEPACK_VARIANT(_nan)
#undef CUBEPACK_VARIANT

#define CUBEPACK_VARIANT(suffix)                                               \
    friend Half2 __hfma2##suffix(Half2 a, Half2 b, Half2 c) {                  \
        return {__hfma##suffix(a.x, b.x, c.x), __hfma##suffix(a.y, b.y, c.y)}; \
    }
    CUBEPACK_VARIANT() CUBEPACK_VARIANT(_sat) CUBEPACK_VARIANT(_relu)
#undef CUBEPACK_VARIANT

    friend Half2 __hcmadd(Half2 a, Half2 b, Half2 c) {
        return {__hfma(-a.y, b.y, __hfma(a.x, b.x, c.x)), __hfma(a.y, b.x, __hfma(a.x, b.y, c.y))};
    }
    friend Half2 __lowhigh2highlow(Half2 a) { return Half2(a.y, a.x); }
    friend float __low2float(Half2 a) { return a.x; }
    friend float __high2float(Half2 a) { return a.y; }
    friend __forceinline__ Half2 atomicAdd(Half2* address, Half2 value) {
        return Half2(atomicAdd(&address->x, value.x), atomicAdd(&address->y, value.y));
    }
};

#undef CUBEPACK_EACH_COMPARISON
#undef CUBEPACK_EACH_OPERATOR
#undef CUBEPACK_EACH_FUNCTION
#undef CUBEPACK_EACH_INTEGER

// The neighbour of the nearest value that lies on the wanted side of x.
template <class Half, class Number> Half round_down(Number number) {
    const float x = round_to_odd(number);
    Half nearest = x;
    if (float(nearest) > x) nearest.__x += nearest.__x >> 15 ? 1 : -1;
    return nearest;
}

template <class Half, class Number> Half round_up(Number x) { return -round_down<Half>(-round_to_odd(x)); }
template <class Half, class Number> Half round_to_zero(Number x) {
    return x < 0 ? round_up<Half>(x) : round_down<Half>(x);
}

}  // namespace cubepack::cpu::float16

#define CUBEPACK_FLOAT16_INTEGER(H, name, integer, T)                                           \
    inline H __##integer##2##name##_rn(T x) { return x; }                                       \
    template <class Half = H> Half __##integer##2##name##_rd(T x) {                             \
        return cubepack::cpu::float16::round_down<Half>(x);                                     \
    }                                                                                           \
    template <class Half = H> Half __##integer##2##name##_ru(T x) {                             \
        return cubepack::cpu::float16::round_up<Half>(x);                                       \
    }                                                                                           \
    template <class Half = H> Half __##integer##2##name##_rz(T x) {                             \
        return cubepack::cpu::float16::round_to_zero<Half>(x);                                  \
    }                                                                                           \
    inline T __##name##2##integer##_rz(H x) { return x; }                                       \
    inline T __##name##2##integer##_rn(H x) { return cubepack::cpu::to_integer<T>(rintf(x)); }  \
    inline T __##name##2##integer##_rd(H x) { return cubepack::cpu::to_integer<T>(floorf(x)); } \
    inline T __##name##2##integer##_ru(H x) { return cubepack::cpu::to_integer<T>(ceilf(x)); }

// Defines the types Half, Half2 and their raw forms, and the functions that have `name` in their own.
#define CUBEPACK_FLOAT16(H, name, ...)                                                            \
    struct H##_raw { unsigned short x; };                                                         \
    struct alignas(4) H##2_raw { unsigned short x, y; };                                          \
    struct H : cubepack::cpu::float16::Scalar<H, H##_raw, __VA_ARGS__> {                          \
        H() = default;                                                                            \
        using Scalar::Scalar;                                                                     \
    };                                                                                            \
    struct alignas(4) H##2 : cubepack::cpu::float16::Pair<H##2, H> {                              \
        H x, y;                                                                                   \
        H##2() = default;                                                                         \
        constexpr H##2(const H& x, const H& y) : x(x), y(y) {}                                    \
        constexpr H##2(const H##2_raw& raw) : x(H##_raw{raw.x}), y(H##_raw{raw.y}) {}             \
        operator H##2_raw() const { return {x.__x, y.__x}; }                                      \
    };                                                                                            \
    __forceinline__ H __float2##name(float x) { return x; }                                       \
    __forceinline__ H __float2##name##_rn(float x) { return x; }                                  \
    __forceinline__ H __double2##name(double x) { return x; }                                     \
    __forceinline__ float __##name##2float(H x) { return x; }                                     \
    inline H __float2##name##_rd(float x) { return cubepack::cpu::float16::round_down<H>(x); }    \
    inline H __float2##name##_ru(float x) { return cubepack::cpu::float16::round_up<H>(x); }      \
    inline H __float2##name##_rz(float x) { return cubepack::cpu::float16::round_to_zero<H>(x); } \
    inline signed char __##name##2char_rz(H x) { return x; }                                      \
    inline unsigned char __##name##2uchar_rz(H x) { return x; }                                   \
    inline short __##name##_as_short(H x) { return x.__x; }                                       \
    inline unsigned short __##name##_as_ushort(H x) { return x.__x; }                             \
    inline H __ushort_as_##name(unsigned short bits) { return H##_raw{bits}; }                    \
    inline H __short_as_##name(short bits) { return __ushort_as_##name(bits); }                   \
    inline H##2 make_##name##2(H x, H y) { return {x, y}; }                                       \
    inline H##2 __halves2##name##2(H x, H y) { return {x, y}; }                                   \
    inline H##2 __##name##2##name##2(H x) { return {x, x}; }                                      \
    inline H##2 __float2##name##2_rn(float x) { return {H(x), H(x)}; }                            \
    inline H##2 __floats2##name##2_rn(float x, float y) { return {H(x), H(y)}; }                  \
    inline H##2 __float22##name##2_rn(float2 v) { return {H(v.x), H(v.y)}; }                      \
    inline float2 __##name##22float2(H##2 v) { return {float(v.x), float(v.y)}; }                 \
    inline H __low2##name(H##2 v) { return v.x; }                                                 \
    inline H __high2##name(H##2 v) { return v.y; }                                                \
    inline H##2 __low2##name##2(H##2 v) { return {v.x, v.x}; }                                    \
    inline H##2 __high2##name##2(H##2 v) { return {v.y, v.y}; }                                   \
    inline H##2 __lows2##name##2(H##2 a, H##2 b) { return {a.x, b.x}; }                           \
    inline H##2 __highs2##name##2(H##2 a, H##2 b) { return {a.y, b.y}; }                          \
    CUBEPACK_FLOAT16_INTEGER(H, name, short, short)                                               \
    CUBEPACK_FLOAT16_INTEGER(H, name, ushort, unsigned short)                                     \
    CUBEPACK_FLOAT16_INTEGER(H, name, int, int)                                                   \
    CUBEPACK_FLOAT16_INTEGER(H, name, uint, unsigned)                                             \
    CUBEPACK_FLOAT16_INTEGER(H, name, ll, long long)                                              \
    CUBEPACK_FLOAT16_INTEGER(H, name, ull, unsigned long long)                                    \
    CUBEPACK_SHUFFLES(H)                                                                          \
    CUBEPACK_SHUFFLES(H##2)

#endif
