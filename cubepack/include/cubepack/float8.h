// e4m3 and e5m2: CUDA's 8-bit floats, converting as freely as f16 does. Too large a value saturates.
#ifndef CUBEPACK_FLOAT8_H
#define CUBEPACK_FLOAT8_H
#include "cubepack/narrow.h"

namespace cubepack {

#define CUBEPACK_FLOAT8(name, Native)                                                         \
    struct name {                                                                             \
        Native native;                                                                        \
        name() = default;                                                                     \
        template <class Elem, When<is_real<Elem>> = 0>                                        \
        CUBEPACK_INLINE name(Elem value) : native(If<is_same<Elem, f64>, f64, f32>(value)) {} \
        CUBEPACK_INLINE operator f32() const { return f32(native); }                          \
    };
CUBEPACK_FLOAT8(e4m3, __nv_fp8_e4m3)
CUBEPACK_FLOAT8(e5m2, __nv_fp8_e5m2)
#undef CUBEPACK_FLOAT8

}  // namespace cubepack

#endif
