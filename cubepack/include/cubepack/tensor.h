// What an array parameter is in a kernel's body.
#ifndef CUBEPACK_TENSOR_H
#define CUBEPACK_TENSOR_H
#include "cubepack/types.h"
#include "cubepack/vector.h"

namespace cubepack {

// A place in the user's code. NVRTC before 13 cannot tell a function where it is called from.
struct Line { const char* file; int number; };
#if defined(__CUDACC_RTC__) && __CUDACC_VER_MAJOR__ < 13
#define CUBEPACK_CALLER const char* file = "", int number = 0
#else
#define CUBEPACK_CALLER const char* file = __builtin_FILE(), int number = __builtin_LINE()
#endif

template <int Rank>
__device__ void report_fault(int binding, const i64* index, const i64* shape, Line, const char* shared_name);

// Checked mode must see an index before it is narrowed.
using Coordinate = If<checked, i64, Index>;

template <class Num> constexpr bool is_index = is_integer<Num> || __is_enum(Num);

// An access's first index, which learns the line as it is converted.
struct FirstIndex {
    Coordinate value;
    Line line;

    template <class Num> CUBEPACK_INLINE FirstIndex(Num given, CUBEPACK_CALLER)
        : value(Coordinate(given)), line{file, number} {
        static_assert(is_index<Num>, "a tensor's indices must be integers");
    }
};

// Where a missed access lands, and any access to an absent tensor. Reads come from a part never written.
template <int Bytes> struct alignas(256) Nowhere { u8 bytes[Bytes]; };
template <bool Written, int Bytes> __device__ Nowhere<Bytes> nowhere_bytes = {};

template <class Elem> CUBEPACK_INLINE Elem& nowhere() {
    return *reinterpret_cast<Elem*>(&nowhere_bytes<is_same<Elem, Plain<Elem>>, (sizeof(Elem) + 255) / 256 * 256>);
}

template <class Elem, int Width>
using ItemOf = If<Width == 1, Elem,
                  If<is_same<Elem, Plain<Elem>>, Vector<Plain<Elem>, Width>, const Vector<Plain<Elem>, Width>>>;

// Of the Stored axes that Info holds, the first Lead appear as one. A Lead of -1 folds none.
// An optional tensor that was left out is not Present. What a Fresh one holds at first is not meant to be read.
template <class Elem, int Stored, int Width = 1, int Lead = -1, bool Present = true, bool Fresh = false>
class Tensor {
  public:
    using Item = ItemOf<Elem, Width>;
    static constexpr int rank = Lead < 0 ? Stored : Stored - Lead + 1;

    CUBEPACK_INLINE Tensor() : origin(nullptr), length(0), binding(0), extents{}, steps{} {}

    CUBEPACK_INLINE Tensor(Elem* origin, int binding, Word length, const Word* shape, const Word* strides)
        : origin(origin), length(Index(length)), binding(binding) {
        // Loaded as signed: past a conversion, g++ loses sight of a stride of 1 and does not vectorize.
        const Index* signed_strides = reinterpret_cast<const Index*>(strides);
#pragma unroll
        for (int d = 0; d < Stored; ++d) extents[d] = Index(shape[d]), steps[d] = signed_strides[d];
    }

    CUBEPACK_INLINE constexpr explicit operator bool() const { return Present; }
    CUBEPACK_INLINE Item* data() const { return reinterpret_cast<Item*>(origin); }
    CUBEPACK_INLINE Index len() const { return length; }

    CUBEPACK_INLINE Index shape(int d) const {
        if (Lead < 0 || d > 0) return extents[stored_axis(d)];
        Index product = Present;
#pragma unroll
        for (int k = 0; k < Lead; ++k) product *= extents[k];
        return product;
    }

    CUBEPACK_INLINE Index stride(int d) const {
        if (Lead < 0 || d > 0) return steps[stored_axis(d)];
        Index step = innermost_step<Lead>();
        if constexpr (Lead > 1) {
            assert((!length || evenly_spaced<Lead>(step)) && "the leading axes have no single stride");
        }
        return step;
    }

    template <class... Num> CUBEPACK_INLINE Elem& operator()(FirstIndex first, Num... others) const {
        static_assert(!Present || 1 + sizeof...(Num) == rank, "a tensor takes one index for each axis");
        static_assert((is_index<Num> && ...), "a tensor's indices must be integers");
        const Coordinate index[] = {first.value, Coordinate(others)...};
        return at(index, first.line);
    }

    template <int Given = 0> CUBEPACK_INLINE Elem& operator()() const {
        static_assert(!Present || Given == rank, "a tensor takes one index for each axis");
        const Coordinate index[1] = {};
        return at(index, {"", 0});
    }

    // x(pos)
    template <class Num, int Count>
    CUBEPACK_INLINE Elem& operator()(const Num (&index)[Count], CUBEPACK_CALLER) const {
        static_assert(!Present || Count == at_least_one<rank>, "a tensor takes one index for each axis");
        return at(index, {file, number});
    }

    CUBEPACK_INLINE Item& operator[](FirstIndex k) const {
        if constexpr (!Present) return nowhere<Item>();
        if constexpr (checked) {
            const i64 index = k.value, limit = length;
            if (index < 0 || index >= limit)
                return report_fault<1>(binding, &index, &limit, k.line, ""), nowhere<Item>();
        }
        return found(*reinterpret_cast<Item*>(origin + offset_in<Stored>(Index(k.value) * Width)));
    }

  private:
    Elem* origin;
    Index length;
    int binding;
    Index extents[at_least_one<Stored>], steps[at_least_one<Stored>];

    static CUBEPACK_INLINE constexpr int stored_axis(int d) { return Lead < 0 ? d : d + Lead - 1; }

    template <int Axes> CUBEPACK_INLINE Index innermost_step() const {
        Index step = 0;
#pragma unroll
        for (int d = 0; d < Axes; ++d) step = extents[d] > 1 || Axes == 1 ? steps[d] : step;
        return step;
    }

    template <int Axes> CUBEPACK_INLINE bool evenly_spaced(Index step) const {
        bool even = true;
        i64 expected = step;
#pragma unroll
        for (int d = Axes - 1; d >= 0; --d) {
            even &= extents[d] == 1 || steps[d] == expected;
            expected *= extents[d];
        }
        return even;
    }

    // Of the k-th element, in C order, of the first Axes axes.
    template <int Axes> CUBEPACK_INLINE Index offset_in(Index k) const {
        Index step = innermost_step<Axes>(), offset = 0;
        if (Axes < 2 || evenly_spaced<Axes>(step)) return k * step;
#pragma unroll
        for (int d = Axes - 1; d > 0; --d) {
            offset += Index(Word(k) % Word(extents[d])) * steps[d];
            k = Index(Word(k) / Word(extents[d]));
        }
        return offset + k * steps[0];
    }

    template <class Num> CUBEPACK_INLINE Elem& at(const Num* index, Line line) const {
        if constexpr (!Present) return nowhere<Elem>();
        if constexpr (checked) {
            i64 given[at_least_one<rank>], limits[at_least_one<rank>];
            bool inside = true;
#pragma unroll
            for (int d = 0; d < rank; ++d) {
                given[d] = i64(index[d]), limits[d] = shape(d);
                inside &= given[d] >= 0 && given[d] < limits[d];
            }
            if (!inside) return report_fault<rank>(binding, given, limits, line, ""), nowhere<Elem>();
        }
        Index offset = 0;
        if constexpr (Lead >= 0) offset = offset_in<Lead>(Index(index[0]));
#pragma unroll
        for (int d = Lead >= 0; d < rank; ++d) offset += Index(index[d]) * steps[stored_axis(d)];
        return found(origin[offset]);
    }

    template <class Stuff> static CUBEPACK_INLINE Stuff& found(Stuff& stored) {
        if constexpr (Fresh) return stored;
        else return cubepack::with_valid_bool(stored);
    }
};

// A buffer with no shape in Info: contiguous, of one axis.
template <class Elem, int Width>
CUBEPACK_INLINE Tensor<Elem, 1, Width> plain_array(Elem* origin, int binding, Word length) {
    const Word extent = length * Width, step = 1;
    return {origin, binding, length, &extent, &step};
}

}  // namespace cubepack

#undef CUBEPACK_CALLER

#endif
