// What the struct of a structured dtype needs.
#ifndef CUBEPACK_RECORD_H
#define CUBEPACK_RECORD_H
#include "cubepack/types.h"

namespace cubepack {

template <class Field> CUBEPACK_INLINE void assign(Field& to, const Field& from) { to = from; }

template <class Field, int Count> CUBEPACK_INLINE void assign(Field (&to)[Count], const Field (&from)[Count]) {
    for (int k = 0; k < Count; ++k) assign(to[k], from[k]);
}

}  // namespace cubepack

#endif
