// numeric_limits of __half and __nv_bfloat16, where the library would answer every question with zero.
#ifndef CUBEPACK_STD_NARROW_LIMITS_H
#define CUBEPACK_STD_NARROW_LIMITS_H

struct __half;
struct __half_raw;
struct __nv_bfloat16;
struct __nv_bfloat16_raw;

namespace cubepack {

template <class Half, class Raw, int mantissa_bits> class NarrowLimits {
    static constexpr int bias_ = (1 << (14 - mantissa_bits)) - 1, infinite_ = 0x7fff >> mantissa_bits << mantissa_bits;
    static __device__ constexpr Half from(int bits) { return Half(Raw{static_cast<unsigned short>(bits)}); }

public:
    static constexpr bool is_specialized = true, is_signed = true, is_integer = false, is_exact = false;
    static constexpr bool has_infinity = true, has_quiet_NaN = true, is_bounded = true;
    static constexpr int radix = 2, digits = mantissa_bits + 1, min_exponent = 2 - bias_, max_exponent = bias_ + 1;

    static __device__ constexpr Half min() { return from(1 << mantissa_bits); }
    static __device__ constexpr Half max() { return from(infinite_ - 1); }
    static __device__ constexpr Half lowest() { return from(0x8000 | (infinite_ - 1)); }
    static __device__ constexpr Half epsilon() { return from((bias_ - mantissa_bits) << mantissa_bits); }
    static __device__ constexpr Half denorm_min() { return from(1); }
    static __device__ constexpr Half infinity() { return from(infinite_); }
    static __device__ constexpr Half quiet_NaN() { return from(0x7fff); }
};

}  // namespace cubepack

#define CUBEPACK_NARROW_LIMITS(key)                                                                \
    template <> key numeric_limits<__half> : public ::cubepack::NarrowLimits<__half, __half_raw, 10> {}; \
    template <> key numeric_limits<__nv_bfloat16>                                                  \
        : public ::cubepack::NarrowLimits<__nv_bfloat16, __nv_bfloat16_raw, 7> {};

#endif
