// The strided array that CuPy passes to a kernel, with the layout that the launcher writes.
#ifndef CUBEPACK_CUPY_CARRAY_CUH
#define CUBEPACK_CUPY_CARRAY_CUH

#include "cubepack/cpu/builtins.h"

typedef __PTRDIFF_TYPE__ ptrdiff_t;

#ifndef M_PI
#define M_PI 3.14159265358979323846
#endif

#define CUPY_FOR(index, count) \
    for (ptrdiff_t index = threadIdx.x + ptrdiff_t(blockDim.x) * blockIdx.x; index < (count); \
         index += ptrdiff_t(gridDim.x) * blockDim.x)

namespace cubepack::cpu {
template <bool narrow> struct ArrayIndex { using type = ptrdiff_t; };
template <> struct ArrayIndex<true> { using type = int; };
}  // namespace cubepack::cpu

template <class Item, int axes, bool dense = false, bool narrow = false> class CArray {
    Item* first_item;
    ptrdiff_t item_count = 1;
    ptrdiff_t extents[axes], byte_steps[axes];

    Item& at_byte(ptrdiff_t offset) const { return *(Item*)((char*)first_item + offset); }

    template <class Integer> Item& at_position(const Integer* position) const {
        ptrdiff_t offset = 0;
        for (int axis = 0; axis < axes; ++axis) offset += ptrdiff_t(position[axis]) * byte_steps[axis];
        return at_byte(offset);
    }

    Item& at_place(ptrdiff_t place) const {
        if (dense || axes == 0) return first_item[axes ? place : 0];
        ptrdiff_t offset = 0;
        for (int axis = axes - 1; axis > 0; place /= extents[axis--]) offset += place % extents[axis] * byte_steps[axis];
        return at_byte(offset + place * byte_steps[0]);
    }

public:
    static constexpr int ndim = axes;
    static constexpr bool c_contiguous = dense;
    using index_t = typename cubepack::cpu::ArrayIndex<narrow>::type;

    CArray() : first_item(nullptr), extents{}, byte_steps{} {}

    template <class Extent, class Step>
    CArray(Item* data, const Extent* shape, const Step* strides) : first_item(data) {
        for (int axis = 0; axis < axes; ++axis) {
            item_count *= extents[axis] = shape[axis];
            byte_steps[axis] = strides[axis];
        }
    }

    ptrdiff_t size() const { return item_count; }
    const ptrdiff_t* shape() const { return extents; }
    const ptrdiff_t* strides() const { return byte_steps; }

    Item& operator[](ptrdiff_t place) { return at_place(place); }
    const Item& operator[](ptrdiff_t place) const { return at_place(place); }
    template <class Integer> Item& operator[](const Integer (&position)[axes]) { return at_position(position); }
    template <class Integer> const Item& operator[](const Integer (&position)[axes]) const {
        return at_position(position);
    }
};

#endif
