// Vector<Elem, Width>: Width elements that are loaded and stored together.
#ifndef CUBEPACK_VECTOR_H
#define CUBEPACK_VECTOR_H
#include "cubepack/truth.h"

namespace cubepack {

template <class Elem, int Width> struct alignas(sizeof(Elem) * Width) Vector {
    Elem lanes[Width];

    static constexpr int size = Width;
    CUBEPACK_INLINE Elem& operator[](int lane) { return cubepack::with_valid_bool(lanes[lane]); }
    CUBEPACK_INLINE const Elem& operator[](int lane) const { return cubepack::with_valid_bool(lanes[lane]); }

    template <class Maker> static CUBEPACK_INLINE Vector from(Maker lane_value) {
        Vector result;
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) result.lanes[lane] = Elem(lane_value(lane));
        return result;
    }

    friend CUBEPACK_INLINE Vector operator-(Vector a) { return from([&](int k) { return -Acc<Elem>(a[k]); }); }

#define CUBEPACK_LANEWISE(op)                                                   \
    friend CUBEPACK_INLINE Vector operator op(Vector a, Vector b) {             \
        return from([&](int k) { return Acc<Elem>(a[k]) op Acc<Elem>(b[k]); }); \
    }                                                                           \
    friend CUBEPACK_INLINE Vector operator op(Vector a, Acc<Elem> b) {          \
        return from([&](int k) { return Acc<Elem>(a[k]) op b; });               \
    }                                                                           \
    friend CUBEPACK_INLINE Vector operator op(Acc<Elem> a, Vector b) {          \
        return from([&](int k) { return a op Acc<Elem>(b[k]); });               \
    }                                                                           \
    template <class Other> CUBEPACK_INLINE Vector& operator op##=(Other b) { return *this = *this op b; }
    CUBEPACK_LANEWISE(+) CUBEPACK_LANEWISE(-) CUBEPACK_LANEWISE(*) CUBEPACK_LANEWISE(/)
#undef CUBEPACK_LANEWISE
};

}  // namespace cubepack

using cubepack::Vector;

#endif
