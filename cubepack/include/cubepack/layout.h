// What every layout has besides its own mapping.
#ifndef CUBEPACK_LAYOUT_H
#define CUBEPACK_LAYOUT_H
#include "cubepack/divmod.h"

namespace cubepack {

// A layout's value that was a list in Python.
template <class Entry, int Count> struct List {
    static constexpr int size = Count;
    Entry entries[at_least_one<Count>];

    CUBEPACK_INLINE const Entry& operator[](int k) const { return entries[k]; }
};

// Stands for the entries of an empty list, which may have been either kind.
struct NoEntry : FastDivmod<Word> {
    CUBEPACK_INLINE operator Index() const { return 0; }
};

template <class Mapping> struct Layout : Mapping {
    CUBEPACK_INLINE Index shape() const { return this->len; }
    template <class Num> CUBEPACK_INLINE bool is_in_bounds(Num p) const { return i64(p) >= 0 && i64(p) < this->len; }
};

}  // namespace cubepack

#endif
