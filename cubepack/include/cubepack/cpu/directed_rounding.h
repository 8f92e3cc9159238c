// Intrinsics that round down, up or toward zero. codegen/implicit.py includes this for a source that calls one.
#ifndef CUBEPACK_CPU_DIRECTED_ROUNDING_H
#define CUBEPACK_CPU_DIRECTED_ROUNDING_H

#include <fenv.h>

#include "cubepack/cpu/builtins.h"

namespace cubepack::cpu {

// Operands and result pass through volatile variables, which keeps the operation between the two switches.
template <class Result, class Operation> Result rounded(int mode, Operation operation) {
    const int usual = fegetround();
    fesetround(mode);
    volatile Result result = operation();
    fesetround(usual);
    return result;
}

}  // namespace cubepack::cpu

#define CUBEPACK_DIRECTED(name, mode, Result, parameters, value) \
    inline Result name parameters { return cubepack::cpu::rounded<Result>(mode, [&] { return Result(value); }); }
#define CUBEPACK_DIRECTIONS(name, ...)                     \
    CUBEPACK_DIRECTED(name##_rd, FE_DOWNWARD, __VA_ARGS__) \
    CUBEPACK_DIRECTED(name##_ru, FE_UPWARD, __VA_ARGS__)   \
    CUBEPACK_DIRECTED(name##_rz, FE_TOWARDZERO, __VA_ARGS__)
#define CUBEPACK_DIRECTED_OPERATIONS(prefix, fused, Real)                             \
    CUBEPACK_DIRECTIONS(prefix##add, Real, (volatile Real x, volatile Real y), x + y) \
    CUBEPACK_DIRECTIONS(prefix##sub, Real, (volatile Real x, volatile Real y), x - y) \
    CUBEPACK_DIRECTIONS(prefix##mul, Real, (volatile Real x, volatile Real y), x * y) \
    CUBEPACK_DIRECTIONS(prefix##div, Real, (volatile Real x, volatile Real y), x / y) \
    CUBEPACK_DIRECTIONS(prefix##rcp, Real, (volatile Real x), 1 / x)                  \
    CUBEPACK_DIRECTIONS(prefix##sqrt, Real, (volatile Real x), sqrt(x))               \
    CUBEPACK_DIRECTIONS(fused, Real, (volatile Real x, volatile Real y, volatile Real z), fma(x, y, z)) \
    CUBEPACK_DIRECTIONS(__ll2##Real, Real, (volatile long long x), x)                 \
    CUBEPACK_DIRECTIONS(__ull2##Real, Real, (volatile unsigned long long x), x)

CUBEPACK_DIRECTED_OPERATIONS(__f, __fmaf, float)
CUBEPACK_DIRECTED_OPERATIONS(__d, __fma, double)
CUBEPACK_DIRECTIONS(__int2float, float, (volatile int x), x)
CUBEPACK_DIRECTIONS(__uint2float, float, (volatile unsigned x), x)
CUBEPACK_DIRECTIONS(__fmaf_ieee, float, (volatile float x, volatile float y, volatile float z), fmaf(x, y, z))
inline float __fmaf_ieee_rn(float x, float y, float z) { return fmaf(x, y, z); }

#undef CUBEPACK_DIRECTED_OPERATIONS
#undef CUBEPACK_DIRECTIONS
#undef CUBEPACK_DIRECTED

#endif
