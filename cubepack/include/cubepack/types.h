// The element types under their short names, and what CUDA lacks for them.
// Generated code defines cubepack::Index and cubepack::Word before this.
#ifndef CUBEPACK_TYPES_H
#define CUBEPACK_TYPES_H

#define CUBEPACK_INLINE __device__ __forceinline__

struct __half;
struct __nv_bfloat16;

using f16 = __half;
using bf16 = __nv_bfloat16;
using f32 = float;
using f64 = double;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using bool_ = bool;

namespace cubepack {

struct e4m3;
struct e5m2;
struct e8m0;
template <class Elem> struct Complex;

template <bool Condition, class Then, class Else> struct Choose { using type = Then; };
template <class Then, class Else> struct Choose<false, Then, Else> { using type = Else; };
template <bool Condition, class Then, class Else> using If = typename Choose<Condition, Then, Else>::type;

template <bool Condition> struct Require {};
template <> struct Require<true> { using type = int; };
template <bool Condition> using When = typename Require<Condition>::type;

template <class Elem> struct Unqualified { using type = Elem; };
template <class Elem> struct Unqualified<const Elem> { using type = Elem; };
template <class Elem> using Plain = typename Unqualified<Elem>::type;

template <class Left, class Right> constexpr bool is_same = false;
template <class Left> constexpr bool is_same<Left, Left> = true;
template <class Elem, class... Choices> constexpr bool is_among = (is_same<Plain<Elem>, Choices> || ...);

template <class Elem> constexpr bool is_float8 = is_among<Elem, e4m3, e5m2, e8m0>;
template <class Elem> constexpr bool is_narrow = is_float8<Elem> || is_among<Elem, f16, bf16>;
template <class Elem>
constexpr bool is_integer = is_among<Elem, bool, char, i8, i16, i32, long, i64, u8, u16, u32, unsigned long, u64>;
template <class Elem> constexpr bool is_arithmetic = is_integer<Elem> || is_among<Elem, f32, f64>;

template <class Elem> using Acc = If<is_narrow<Elem>, f32, Plain<Elem>>;

// What a DType parameter is in a body.
template <class Elem> struct DType { using type = Elem; };

// C++ has no arrays of length 0.
template <int Count> constexpr int at_least_one = Count ? Count : 1;

// Python's rounding, for expressions that are evaluated in the kernel as well as before the launch.
CUBEPACK_INLINE constexpr i64 floor_div(i64 a, i64 b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }
CUBEPACK_INLINE constexpr i64 floor_mod(i64 a, i64 b) {
    const i64 rest = b == -1 ? 0 : a % b;  // the lowest i64 by -1 would trap
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
CUBEPACK_INLINE constexpr i64 ceil_div(i64 a, i64 b) { return floor_div(a, b) + (a % b != 0); }
CUBEPACK_INLINE constexpr i64 next_pow2(i64 least) {
    i64 power = 1;
    while (power < least) power *= 2;
    return power;
}
CUBEPACK_INLINE constexpr i64 smaller(i64 a, i64 b) { return a < b ? a : b; }
CUBEPACK_INLINE constexpr i64 larger(i64 a, i64 b) { return a < b ? b : a; }

template <class Left, class Right>
using WhenMixed = When<is_arithmetic<Left> && is_arithmetic<Right> && !is_same<Left, Right>>;

}  // namespace cubepack

using cubepack::Acc;
using cubepack::e4m3;
using cubepack::e5m2;
using cubepack::Index;
using c64 = cubepack::Complex<f32>;
using c128 = cubepack::Complex<f64>;

// A body must compile at both address types, so min(Index, int) cannot be left ambiguous.
template <class Left, class Right, cubepack::WhenMixed<Left, Right> = 0> CUBEPACK_INLINE auto min(Left a, Right b) {
    using Common = decltype(a + b);
    return min(Common(a), Common(b));
}

template <class Left, class Right, cubepack::WhenMixed<Left, Right> = 0> CUBEPACK_INLINE auto max(Left a, Right b) {
    using Common = decltype(a + b);
    return max(Common(a), Common(b));
}

// A template, so that a preamble's own overload wins.
template <class Num, cubepack::When<cubepack::is_integer<Num>> = 0> CUBEPACK_INLINE i64 atomicAdd(i64* at, Num value) {
    return i64(atomicAdd(reinterpret_cast<u64*>(at), u64(i64(value))));
}

#endif
