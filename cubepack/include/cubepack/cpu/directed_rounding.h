// Intrinsics that round down, up or toward zero. codegen/implicit.py includes this for a source that calls one.
#ifndef CUBEPACK_CPU_DIRECTED_ROUNDING_H
#define CUBEPACK_CPU_DIRECTED_ROUNDING_H

#include <fenv.h>

#include "cubepack/cpu/builtins.h"

namespace cubepack::cpu {

// The compiler must take the value as read and changed here, which keeps an operation between two switches of mode.
template <class Ty> __forceinline__ Ty pinned(Ty x) {
    asm volatile("" : "+m"(x) : : "memory");
    return x;
}

}  // namespace cubepack::cpu

#define CUBEPACK_DIRECTED(name, mode, Result, parameters, value) \
    inline Result name parameters {                              \
        using cubepack::cpu::pinned;                             \
        const int usual = fegetround();                          \
        fesetround(mode);                                        \
        const Result result = pinned(Result(value));             \
        fesetround(usual);                                       \
        return result;                                           \
    }
#define CUBEPACK_DIRECTIONS(name, ...)                     \
    CUBEPACK_DIRECTED(name##_rd, FE_DOWNWARD, __VA_ARGS__) \
    CUBEPACK_DIRECTED(name##_ru, FE_UPWARD, __VA_ARGS__)   \
    CUBEPACK_DIRECTED(name##_rz, FE_TOWARDZERO, __VA_ARGS__)
#define CUBEPACK_DIRECTED_OPERATIONS(prefix, fused, Real)                                            \
    CUBEPACK_DIRECTIONS(prefix##add, Real, (Real x, Real y), pinned(x) + pinned(y))                  \
    CUBEPACK_DIRECTIONS(prefix##sub, Real, (Real x, Real y), pinned(x) - pinned(y))                  \
    CUBEPACK_DIRECTIONS(prefix##mul, Real, (Real x, Real y), pinned(x) * pinned(y))                  \
    CUBEPACK_DIRECTIONS(prefix##div, Real, (Real x, Real y), pinned(x) / pinned(y))                  \
    CUBEPACK_DIRECTIONS(prefix##rcp, Real, (Real x), 1 / pinned(x))                                  \
    CUBEPACK_DIRECTIONS(prefix##sqrt, Real, (Real x), sqrt(pinned(x)))                               \
    CUBEPACK_DIRECTIONS(fused, Real, (Real x, Real y, Real z), fma(pinned(x), pinned(y), pinned(z))) \
    CUBEPACK_DIRECTIONS(__ll2##Real, Real, (long long x), pinned(x))                                 \
    CUBEPACK_DIRECTIONS(__ull2##Real, Real, (unsigned long long x), pinned(x))

CUBEPACK_DIRECTED_OPERATIONS(__f, __fmaf, float)
CUBEPACK_DIRECTED_OPERATIONS(__d, __fma, double)
CUBEPACK_DIRECTIONS(__int2float, float, (int x), pinned(x))
CUBEPACK_DIRECTIONS(__uint2float, float, (unsigned x), pinned(x))
CUBEPACK_DIRECTIONS(__fmaf_ieee, float, (float x, float y, float z), fmaf(pinned(x), pinned(y), pinned(z)))
inline float __fmaf_ieee_rn(float x, float y, float z) { return fmaf(x, y, z); }

#undef CUBEPACK_DIRECTED_OPERATIONS
#undef CUBEPACK_DIRECTIONS
#undef CUBEPACK_DIRECTED

#endif
