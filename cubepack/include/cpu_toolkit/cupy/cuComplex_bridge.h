// What `translate_cucomplex` puts in place of <cuComplex.h>: its names, on `complex`.
#ifndef CUBEPACK_CUPY_CUCOMPLEX_BRIDGE_H
#define CUBEPACK_CUPY_CUCOMPLEX_BRIDGE_H

#include <cupy/complex.cuh>

#define CUBEPACK_CUCOMPLEX(Pair, Real, suffix)                                      \
    using Pair = complex<Real>;                                                     \
    inline Pair make_##Pair(Real re, Real im) { return Pair(re, im); }              \
    inline Real cuCreal##suffix(Pair z) { return z.real(); }                        \
    inline Real cuCimag##suffix(Pair z) { return z.imag(); }                        \
    inline Real cuCabs##suffix(Pair z) { return abs(z); }                           \
    inline Pair cuConj##suffix(Pair z) { return conj(z); }                          \
    inline Pair cuCadd##suffix(Pair left, Pair right) { return left + right; }      \
    inline Pair cuCsub##suffix(Pair left, Pair right) { return left - right; }      \
    inline Pair cuCmul##suffix(Pair left, Pair right) { return left * right; }      \
    inline Pair cuCdiv##suffix(Pair left, Pair right) { return left / right; }      \
    inline Pair cuCfma##suffix(Pair left, Pair right, Pair more) { return left * right + more; }

CUBEPACK_CUCOMPLEX(cuFloatComplex, float, f)
CUBEPACK_CUCOMPLEX(cuDoubleComplex, double, )
#undef CUBEPACK_CUCOMPLEX

using cuComplex = cuFloatComplex;
inline cuComplex make_cuComplex(float re, float im) { return cuComplex(re, im); }
inline cuComplex cuComplexDoubleToFloat(cuDoubleComplex z) { return cuComplex(z.real(), z.imag()); }
inline cuDoubleComplex cuComplexFloatToDouble(cuComplex z) { return cuDoubleComplex(z.real(), z.imag()); }

#endif
