// CuPy's `float16`, for where its own header is not to be had: a half that computes as a float.
#ifndef CUBEPACK_CUPY_FLOAT16_H
#define CUBEPACK_CUPY_FLOAT16_H
#include <cuda_fp16.h>

class float16 {
public:
    float16() = default;
    __device__ float16(float value) : value_(value) {}
    template <class Other> __device__ explicit float16(const Other& value) : value_(value) {}
    template <class Other> __device__ float16& operator=(const Other& value) { return *this = float16(value); }
    __device__ operator float() const { return __half2float(value_); }

    __device__ unsigned short to_bits() const { return __half_as_ushort(value_); }
    __device__ static float16 from_bits(unsigned short bits) { return float16(__ushort_as_half(bits)); }

#define CUBEPACK_ASSIGN(op) \
    template <class Other> __device__ float16& operator op##=(const Other& other) { return *this = *this op other; }
    CUBEPACK_ASSIGN(+) CUBEPACK_ASSIGN(-) CUBEPACK_ASSIGN(*) CUBEPACK_ASSIGN(/)
#undef CUBEPACK_ASSIGN

#define CUBEPACK_TEST(name, answer)                   \
    __device__ int name() const { return answer; }    \
    friend __device__ int name(float16 x) { return x.name(); }
    CUBEPACK_TEST(iszero, magnitude() == 0) CUBEPACK_TEST(isnan, magnitude() > 0x7c00)
    CUBEPACK_TEST(isinf, magnitude() == 0x7c00) CUBEPACK_TEST(isfinite, magnitude() < 0x7c00)
    CUBEPACK_TEST(signbit, to_bits() >> 15)
#undef CUBEPACK_TEST

#define CUBEPACK_AS_FLOATS(name) \
    friend __device__ float16 name(float16 x, float16 y) { return ::name(float(x), float(y)); }
    CUBEPACK_AS_FLOATS(min) CUBEPACK_AS_FLOATS(max) CUBEPACK_AS_FLOATS(fmin) CUBEPACK_AS_FLOATS(fmax)
    CUBEPACK_AS_FLOATS(copysign)
#undef CUBEPACK_AS_FLOATS

    friend __device__ float16 nextafter(float16 x, float16 toward) {
        if (!x.isfinite() || toward.isnan()) return from_bits(0x7e00);
        if (x == toward) return x;
        if (x.iszero()) return from_bits((toward.to_bits() & 0x8000) | 1);
        return from_bits(x.to_bits() + ((x < toward) == (x > 0) ? 1 : -1));
    }

private:
    __device__ int magnitude() const { return to_bits() & 0x7fff; }

    __half value_;
};

#endif
