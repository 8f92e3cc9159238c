// mma, wmma and the moves of matrices.
#ifndef CUBEPACK_PTX_MATRICES_H
#define CUBEPACK_PTX_MATRICES_H

#include "cubepack/ptx/floats.h"
#include "cubepack/ptx/memory.h"
#include "cubepack/ptx/warps.h"

namespace cubepack::ptx {

// The kinds of element. Each reads and writes the k-th of a lane's registers, and a double holds any of them exactly.
template <class Of, int width> struct FloatElement {
    static constexpr int bits = width;

    static double get(const void* registers, int k) {
        return widen<Of>(static_cast<const u32*>(registers)[k * bits / 32] >> k * bits % 32);
    }

    static void set(void* registers, int k, double value, bool) {
        if constexpr (bits == 32) static_cast<u32*>(registers)[k] = BITS32(value);
        else static_cast<loose_u16*>(registers)[k] = narrow<Of>(value, rn, false);
    }
};

template <class Word, int width> struct IntegerElement {
    static constexpr int bits = width;

    static double get(const void* registers, int k) {
        return Word(static_cast<const u32*>(registers)[k * bits / 32] << (32 - bits - k * bits % 32)) >> (32 - bits);
    }

    static void set(void* registers, int k, double value, bool saturates) {
        static_cast<u32*>(registers)[k] = saturates ? to_integer<s32>(value, 0) : s64(value);
    }
};

struct of_f64 {
    static constexpr int bits = 64;

    static double get(const void* registers, int k) { return F64(static_cast<const u64*>(registers)[k]); }
    static void set(void* registers, int k, double value, bool) { static_cast<u64*>(registers)[k] = BITS64(value); }
};
using of_f32 = FloatElement<f32, 32>;
using of_tf32 = FloatElement<tf32, 32>;
using of_f16 = FloatElement<f16, 16>;
using of_bf16 = FloatElement<bf16, 16>;
using of_e4m3 = FloatElement<e4m3, 8>;
using of_e5m2 = FloatElement<e5m2, 8>;
using of_s32 = IntegerElement<s32, 32>;
using of_s8 = IntegerElement<s32, 8>;
using of_u8 = IntegerElement<u32, 8>;
using of_s4 = IntegerElement<s32, 4>;
using of_u4 = IntegerElement<u32, 4>;

// How a warp holds a matrix. Its outer axis is the rows, or for the second factor the columns. Four lanes share a line
// of it, each with `run` neighbours; a lane's runs then go down the outer axis by 8, and last along the inner one.
template <int outer_size, int inner_size, class Of, int run> struct Fragments {
    using Element = Of;
    static constexpr int count = outer_size * inner_size / 32;  // of each lane

    static int outer(int lane, int k) { return lane / 4 + 8 * (k / run % (outer_size / 8)); }
    static int inner(int lane, int k) { return (lane % 4 + 4 * (k / run / (outer_size / 8))) * run + k % run; }
};
template <int outer, int inner, class Of> using Factor = Fragments<outer, inner, Of, Of::bits < 32 ? 32 / Of::bits : 1>;
template <int outer, int inner, class Of> using Sums = Fragments<outer, inner, Of, 2>;

// What each lane brings to an operation that needs them all.
struct WholeWarp {
    u32 present = 0;
};

template <class Record, void (*work)(Record* const*)> void resolve_whole(void* const* records, u32 lanes) {
    Record* const* all = reinterpret_cast<Record* const*>(records);
    if (lanes == whole_warp) work(all);
    for (u32 rest = lanes; rest; rest &= rest - 1) lowest<Record>(records, rest).present = lanes;
}

template <class Record, void (*work)(Record* const*)> inline void meet_whole(Thread& t, Record& own, u32 site) {
    meet(t, whole_warp, site, resolve_whole<Record, work>, &own);
    if (own.present == whole_warp) return;
    const char* text = "a matrix operation needs all 32 lanes of a warp";
    if constexpr (checked) cubepack_hooks->refuse("barrier", text, caller_at(site));
    fail(t, "%s", text);
}

struct Operands {
    const void *a, *b, *c;
    void* d;
    bool saturates;
    u32 present;
};

// The products are added in order, as doubles, and the sum is rounded once.
template <int rows, int columns, int depth, class OfD, class OfA, class OfB, class OfC> struct Product {
    using Left = Factor<rows, depth, OfA>;
    using Right = Factor<columns, depth, OfB>;
    using Result = Sums<rows, columns, OfC>;

    static void work(Operands* const* lanes) {
        double a[rows][depth], b[depth][columns], sums[rows][columns];
        for (int lane = 0; lane < 32; ++lane) {
            const Operands& own = *lanes[lane];
            for (int k = 0; k < Left::count; ++k) a[Left::outer(lane, k)][Left::inner(lane, k)] = OfA::get(own.a, k);
            for (int k = 0; k < Right::count; ++k) b[Right::inner(lane, k)][Right::outer(lane, k)] = OfB::get(own.b, k);
            for (int k = 0; k < Result::count; ++k)
                sums[Result::outer(lane, k)][Result::inner(lane, k)] = OfC::get(own.c, k);
        }
        for (int row = 0; row < rows; ++row)
            for (int k = 0; k < depth; ++k) add_multiple(sums[row], a[row][k], b[k]);
        for (int lane = 0; lane < 32; ++lane)
            for (int k = 0; k < Result::count; ++k)
                OfD::set(lanes[lane]->d, k, sums[Result::outer(lane, k)][Result::inner(lane, k)], lanes[0]->saturates);
    }

    CUBEPACK_PTX_INLINE static void add_multiple(double* sums, double factor, const double* row) {
        typedef double Eight __attribute__((vector_size(64), aligned(8), may_alias));
        if constexpr (OfA::bits == 64)  // only these products are not exact
            for (int k = 0; k < columns; ++k) sums[k] = __builtin_fma(factor, row[k], sums[k]);
        else
            for (int k = 0; k < columns; k += 8) *(Eight*)(sums + k) += factor * *(const Eight*)(row + k);
    }
};

template <class Shape> CUBEPACK_PTX_APART void multiply(Thread& t, Operands own, u32 site) {
    meet_whole<Operands, Shape::work>(t, own, site);
}

struct Tile : WholeWarp {
    u64 address;
    u32 stride;
    bool agreed;
};

inline void compare_tiles(Tile* const* lanes) {
    for (int lane = 0; lane < 32; ++lane)
        lanes[lane]->agreed = lanes[lane]->address == lanes[0]->address && lanes[lane]->stride == lanes[0]->stride;
}

// wmma's load and store. Each lane moves its own elements, between two waits for the others.
template <class Layout, bool loads>
CUBEPACK_PTX_APART void move_fragment(Thread& t, void* registers, u64 address, u32 stride, bool inner_is_dense,
                                      u32 site) {
    constexpr u32 size = Layout::Element::bits / 8;
    Tile own{{}, address, stride};
    meet_whole<Tile, compare_tiles>(t, own, site);
    if (!own.agreed) fail(t, "the lanes of a warp give wmma different addresses or strides");
    // CUDA asks for 32 bytes everywhere, but NumPy's arrays have only 16.
    const u32 alignment = is_shared(t, address) ? 32 : 16;
    check_alignment(address, alignment, site);
    if (address % alignment || stride * size % 16)
        fail(t, "wmma needs an address aligned to 32 bytes, and a stride that is a multiple of 16 bytes");
    sync_warp(t, whole_warp, site);
    for (int k = 0; k < Layout::count; ++k) {
        const u64 outer = Layout::outer(t.lane, k), inner = Layout::inner(t.lane, k);
        const u64 at = address + size * (inner_is_dense ? outer * stride + inner : inner * stride + outer);
        void* held = static_cast<u8*>(registers) + k * size;
        if constexpr (loads) before_read(t, at, size, site), __builtin_memcpy(held, pointer_to(at), size);
        else before_write(t, at, size, site), __builtin_memcpy(pointer_to(at), held, size);
    }
    sync_warp(t, whole_warp, site);
}

// For ldmatrix and stmatrix, each of the first 8, 16 or 32 lanes moves one row of 16 bytes.
struct Rows : WholeWarp {
    loose_u16* elements;  // two of each matrix
    u16 row[8];
};

template <int count, bool transposed, bool loads> void deal_rows(Rows* const* lanes) {
    for (int lane = 0; lane < 32; ++lane)
        for (int k = 0; k < 2 * count; ++k) {
            const int outer = lane / 4, inner = lane % 4 * 2 + k % 2;
            u16& in_row = lanes[k / 2 * 8 + (transposed ? inner : outer)]->row[transposed ? outer : inner];
            if constexpr (loads) lanes[lane]->elements[k] = in_row;
            else in_row = lanes[lane]->elements[k];
        }
}

inline void check_row(Thread& t, u64 address, u32 site) {
    check_alignment(address, 16, site);
    if (address % 16 || !is_shared(t, address))
        fail(t, "ldmatrix and stmatrix need rows in shared memory that are aligned to 16 bytes");
}

// A GPU moves all the rows at once, so no lane may be behind at a load, or run ahead after a store.
inline void do_nothing(WholeWarp* const*) {}

template <int count, bool transposed>
CUBEPACK_PTX_APART void load_matrices(Thread& t, u32* registers, u64 address, u32 site) {
    Rows own{{}, reinterpret_cast<loose_u16*>(registers)};
    meet_whole<WholeWarp, do_nothing>(t, own, site);
    if (t.lane < 8 * count) {
        check_row(t, address, site);
        before_read(t, address, 16, site);
        __builtin_memcpy(own.row, pointer_to(address), 16);
    }
    meet_whole<Rows, deal_rows<count, transposed, true>>(t, own, site);
}

template <int count, bool transposed>
CUBEPACK_PTX_APART void store_matrices(Thread& t, u32* registers, u64 address, u32 site) {
    Rows own{{}, reinterpret_cast<loose_u16*>(registers)};
    meet_whole<Rows, deal_rows<count, transposed, false>>(t, own, site);
    if (t.lane < 8 * count) {
        check_row(t, address, site);
        before_write(t, address, 16, site);
        __builtin_memcpy(pointer_to(address), own.row, 16);
    }
    meet_whole<WholeWarp, do_nothing>(t, own, site);
}

inline void turn_matrix(Rows* const* lanes) { deal_rows<1, false, false>(lanes), deal_rows<1, true, true>(lanes); }

inline u32 transpose_matrix(Thread& t, u32 pair, u32 site) {
    Rows own{{}, reinterpret_cast<loose_u16*>(&pair)};
    meet_whole<Rows, turn_matrix>(t, own, site);
    return pair;
}

}  // namespace cubepack::ptx

#endif
