// What the struct of a structured dtype needs.
#ifndef CUBEPACK_RECORD_H
#define CUBEPACK_RECORD_H
#include "cubepack/print.h"
#include "cubepack/truth.h"

namespace cubepack {

// A bool field. Its byte may be any, as in a view, while a compiler takes a bool to be 0 or 1.
// It has no constructor, so that braces initialize it and `c ? field : false` has one meaning.
struct Truth {
    u8 byte;

    CUBEPACK_INLINE constexpr operator bool() const { return byte != 0; }
    CUBEPACK_INLINE operator bool&() { return with_valid_bool(reinterpret_cast<bool&>(byte)); }
    CUBEPACK_INLINE Truth& operator=(bool value) { return byte = value, *this; }

#define CUBEPACK_COMPOUND(op) \
    template <class Other> CUBEPACK_INLINE Truth& operator op##=(Other other) { return *this = bool(byte) op other; }
    CUBEPACK_COMPOUND(&) CUBEPACK_COMPOUND(|) CUBEPACK_COMPOUND(^)
    CUBEPACK_COMPOUND(+) CUBEPACK_COMPOUND(-) CUBEPACK_COMPOUND(*)
#undef CUBEPACK_COMPOUND
};

template <> constexpr bool is_integer<Truth> = true;
template <> struct Printed<Truth> { typedef bool type; };

template <class Field> CUBEPACK_INLINE void assign(Field& to, const Field& from) { to = from; }

template <class Field, int Count> CUBEPACK_INLINE void assign(Field (&to)[Count], const Field (&from)[Count]) {
    for (int k = 0; k < Count; ++k) assign(to[k], from[k]);
}

}  // namespace cubepack

#endif
