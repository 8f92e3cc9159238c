// An array of bool may be a view of any bytes, while a compiler takes a bool to be 0 or 1.
#ifndef CUBEPACK_TRUTH_H
#define CUBEPACK_TRUTH_H
#include "cubepack/types.h"

namespace cubepack {

template <class = void> __device__ const bool stored_true = true;

// A reference that is safe to read. It is to the element itself, unless that is constant and neither 0 nor 1.
template <class Elem> CUBEPACK_INLINE Elem& with_valid_bool(Elem& stored) { return stored; }

CUBEPACK_INLINE const bool& with_valid_bool(const bool& stored) {
    return reinterpret_cast<const u8&>(stored) > 1 ? stored_true<> : stored;
}

CUBEPACK_INLINE bool& with_valid_bool(bool& stored) {
    if (reinterpret_cast<u8&>(stored) > 1) reinterpret_cast<u8&>(stored) = 1;
    return stored;
}

}  // namespace cubepack

#endif
