// load_row(x, r): one row of a tensor, read once in pieces of 16 bytes and kept in the registers of a block.
//
//     | head | piece 0 | piece 1 | piece 2 | ... | tail |
//            ^ the first address that is a multiple of 16
//
// The threads take the pieces in turn, and an element each of the head and the tail. Decorated kernels include this.
#ifndef CUBEPACK_ROW_H
#define CUBEPACK_ROW_H
#include "cubepack/operand.h"
#include "cubepack/position.h"
#include "cubepack/tensor.h"
#include "cubepack/words.h"

namespace cubepack { namespace rows {

constexpr int piece_bytes = 16;

// Count elements, kept as words so that narrow ones stay packed in their registers.
template <class Elem, int Count> struct Piece {
    static constexpr int bytes = Count * sizeof(Elem), part_bytes = bytes < piece_bytes ? bytes : piece_bytes;
    using Part = Chunk<part_bytes>;  // what one instruction moves
    Part parts[bytes / part_bytes];

    template <class Maker> static CUBEPACK_INLINE Piece from(const Maker& element) {
        Elem elements[Count];
#pragma unroll
        for (int k = 0; k < Count; ++k) elements[k] = Elem(element(k));
        Piece piece;
        memcpy(&piece, elements, bytes);
        return piece;
    }

    CUBEPACK_INLINE Elem operator[](int k) const {
        Elem elements[Count];
        memcpy(static_cast<void*>(elements), this, bytes);
        return elements[k];
    }
};

// The 16 bytes that start `skip` bytes into `low` and go on in `high`. Constant indices keep the words in registers.
CUBEPACK_INLINE Chunk<piece_bytes> spliced(Chunk<piece_bytes> low, Chunk<piece_bytes> high, unsigned skip) {
    u32 words[8];
#pragma unroll
    for (int k = 0; k < 4; ++k) words[k] = low.words[k], words[k + 4] = high.words[k];
#pragma unroll
    for (int k = 0; k < 6; ++k) words[k] = skip & 8 ? words[k + 2] : words[k];
#pragma unroll
    for (int k = 0; k < 5; ++k) words[k] = skip & 4 ? words[k + 1] : words[k];
#pragma unroll
    for (int k = 0; k < 4; ++k) low.words[k] = u32((u64(words[k + 1]) << 32 | words[k]) >> skip % 4 * 8);
    return low;
}

// Where a row lies in one tensor. Elem is const for an input.
template <class Elem> struct Span {
    static_assert(!is_among<Elem, bool> && sizeof(Elem) == alignof(Elem) && sizeof(Elem) <= piece_bytes,
                  "a row holds numbers, not bools or records");
    template <int Count> using PieceOf = Piece<Plain<Elem>, Count>;

    Elem* first;
    Index step;

    CUBEPACK_INLINE Elem& operator[](Index c) const { return first[c * step]; }

    // How many bytes past element c the next multiple of `alignment` is.
    CUBEPACK_INLINE unsigned gap(Index c, unsigned alignment) const {
        return -(unsigned(reinterpret_cast<u64>(first)) + unsigned(c) * unsigned(sizeof(Elem))) % alignment;
    }

    // Whether the pieces that start at element c, and every Count elements on, can be moved whole.
    template <int Count> CUBEPACK_INLINE bool fits(Index c) const {
        return step == 1 && gap(c, PieceOf<Count>::part_bytes) == 0;
    }

    template <int Count> CUBEPACK_INLINE PieceOf<Count> load(Index c, bool whole) const {
        if (whole) return *reinterpret_cast<const PieceOf<Count>*>(first + c);
        return PieceOf<Count>::from([&](int k) { return (*this)[c + k]; });
    }

    // The first `lanes` threads of a warp call this together, with consecutive pieces. If those straddle the 16-byte
    // boundaries here, each thread completes its own from its neighbour's, so that the stores are still whole.
    template <int Count>
    CUBEPACK_INLINE void store(Index c, const PieceOf<Count>& piece, bool whole, unsigned lanes) const {
        if (whole) {
            *reinterpret_cast<PieceOf<Count>*>(first + c) = piece;
            return;
        }
        int begin = 0, end = Count;  // of the elements that are left to store one by one
        if constexpr (PieceOf<Count>::bytes == piece_bytes) {
            if (step == 1) {
                const unsigned lane = unsigned(unit_pos()) % 32, mask = ~0u >> (32 - lanes), skip = gap(c, piece_bytes);
                const bool last = lane + 1 == lanes;
                const auto next = cubepack::value_in_lane(mask, piece.parts[0], lane + !last);
                const int boundary = int(skip / sizeof(Elem));
                if (lane != 0) begin = boundary;
                __syncwarp(mask);  // the neighbour may read its elements before or after this stores them
                if (!last) {
                    *reinterpret_cast<Chunk<piece_bytes>*>(first + c + boundary) = spliced(piece.parts[0], next, skip);
                    end = boundary;
                }
                __syncwarp(mask);
            }
        }
#pragma unroll
        for (int k = 0; k < Count; ++k) {
            if (begin <= k && k < end) (*this)[c + k] = piece[k];
        }
    }
};

// Row r of a matrix, or the whole of a vector. An absent tensor, or a miss in checked mode, is `nowhere` throughout.
template <class Elem, int Stored, int Width, int Lead, bool Present, bool Fresh>
CUBEPACK_INLINE Span<Elem> span_of(const Tensor<Elem, Stored, Width, Lead, Present, Fresh>& tensor, Index r, Index n) {
    constexpr int rank = Tensor<Elem, Stored, Width, Lead, Present, Fresh>::rank;
    static_assert(!Present || rank == 1 || rank == 2, "a row comes from a tensor of one or two axes");
    if constexpr (Present) {
        const auto at = [&](Index c) {
            if constexpr (rank == 1) return &tensor(c);
            else return &tensor(r, c);
        };
        if (!checked || (n > 0 && at(n - 1) != &nowhere<Elem>())) return {at(0), tensor.stride(rank - 1)};
    }
    return {&nowhere<Elem>(), 0};
}

// Each thread keeps its first Kept pieces. Those of a longer row are read again at each pass.
template <class Elem, int Kept> class Row {
    static constexpr int count = piece_bytes / sizeof(Elem);  // of elements in a piece
    using Own = Piece<Plain<Elem>, count>;

  public:
    CUBEPACK_INLINE Row(Span<Elem> source, Index r, Index width) : source(source), r(r), width(width) {
        head = source.step == 1 ? Index(source.gap(0, piece_bytes) / sizeof(Elem)) : 0;
        head = head < width ? head : width;
        pieces = Index(Word(width - head) / count);
        if (unit_pos() < loose_count()) kept_loose = source[loose_column(unit_pos())];
        if (source.step == 1) keep_dense();
        else keep_strided();
    }

    // Calls visit(c, value, others' values...) for each of this thread's elements.
    template <class Visit, class... Others> CUBEPACK_INLINE void each(Visit visit, const Others&... others) const {
        const auto in_piece = [&](Index, Index c, bool, const auto&... held) {
#pragma unroll
            for (int k = 0; k < count; ++k) visit(c + k, widened(held[k])...);
        };
        walk(true, in_piece, visit, rows::span_of(others, r, width)...);
    }

    // Sets this row of `out` to value_of(c, value, others' values...).
    template <class Out, class ValueOf, class... Others>
    CUBEPACK_INLINE void store(const Out& out, ValueOf value_of, const Others&... others) const {
        store_in(rows::span_of(out, r, width), value_of, rows::span_of(others, r, width)...);
    }

  private:
    Span<Elem> source;
    Index r, width, head, pieces;
    Own kept[Kept] = {};
    Plain<Elem> kept_loose = {};

    template <class Value> static CUBEPACK_INLINE Acc<Value> widened(Value value) { return Acc<Value>(value); }

    // The head's and the tail's elements are loose: they are in no piece.
    CUBEPACK_INLINE Index loose_count() const { return width - pieces * count; }
    CUBEPACK_INLINE Index loose_column(Index k) const { return k < head ? k : k + pieces * count; }

    // Unrolled, so that all the loads are under way before the first is waited for.
    CUBEPACK_INLINE void keep_dense() {
#pragma unroll
        for (int k = 0; k < Kept; ++k) {
            const Index p = unit_pos() + k * cube_size();
            if (p < pieces) kept[k] = source.template load<count>(head + p * count, true);
        }
    }

    CUBEPACK_INLINE void keep_strided() {
        Index p = unit_pos();
#pragma unroll 1
        for (int turn = 0; turn < Kept && p < pieces; ++turn, p += cube_size()) {
            const Own piece = source.template load<count>(p * count, false);
#pragma unroll
            for (int k = 0; k < Kept; ++k) copy_if(k == turn, piece, kept[k]);
        }
    }

    CUBEPACK_INLINE Own kept_at(int turn) const {
        Own piece = kept[0];
#pragma unroll
        for (int k = 1; k < Kept; ++k) copy_if(k == turn, kept[k], piece);
        return piece;
    }

    // Stands in for kept[turn] in a loop: an index that varies would move the pieces from registers to memory.
    static CUBEPACK_INLINE void copy_if(bool chosen, const Own& from, Own& to) {
#pragma unroll
        for (int w = 0; w < 4; ++w) to.parts[0].words[w] = chosen ? from.parts[0].words[w] : to.parts[0].words[w];
    }

    template <class Target, class ValueOf, class... Spans>
    CUBEPACK_INLINE void store_in(Span<Target> target, ValueOf& value_of, Spans... others) const {
        static_assert(is_same<Target, Plain<Target>>, "a row is stored in an Out or an InOut");
        const bool fits = target.template fits<count>(head);
        const Index lane = Index(Word(unit_pos()) % 32), threads_left = cube_size() - (unit_pos() - lane);
        const auto in_piece = [&](Index p, Index c, bool aligned, const auto&... held) {
            const auto piece = Piece<Target, count>::from([&](int k) { return value_of(c + k, widened(held[k])...); });
            target.store(c, piece, aligned || fits, unsigned(min(min(threads_left, Index(32)), pieces - (p - lane))));
        };
        walk(fits, in_piece, [&](Index c, auto... values) { target[c] = Target(value_of(c, values...)); }, others...);
    }

    // Calls in_piece(number, first column, aligned, pieces...) and loose(column, values...) for this thread's share.
    // Only the common case, where every array is aligned as the row is, is unrolled.
    template <class InPiece, class Loose, class... Spans>
    CUBEPACK_INLINE void walk(bool target_fits, const InPiece& in_piece, Loose&& loose, Spans... others) const {
        const auto with_others = [&](Index p, bool aligned, const Own& own) {
            const Index c = head + p * count;
            in_piece(p, c, aligned, own,
                     others.template load<count>(c, aligned || others.template fits<count>(head))...);
        };
        Index p = unit_pos();
        int turn = 0;
        if ((target_fits && ... && others.template fits<count>(head))) {
#pragma unroll
            for (; turn < Kept; ++turn, p += cube_size()) {
                if (p < pieces) with_others(p, true, kept[turn]);
            }
        }
#pragma unroll 1
        for (; p < pieces; turn += turn < Kept, p += cube_size()) {
            const Index c = head + p * count;
            with_others(p, false, turn < Kept ? kept_at(turn) : source.template load<count>(c, source.step == 1));
        }
#pragma unroll 1
        for (Index k = unit_pos(); k < loose_count(); k += cube_size()) {
            const Index c = loose_column(k);
            loose(c, widened(k == unit_pos() ? kept_loose : source[c]), widened(others[c])...);
        }
    }
};

template <int Kept, class Elem> CUBEPACK_INLINE Row<Elem, Kept> row_in(Span<Elem> source, Index r, Index width) {
    return {source, r, width};
}

template <int Kept = 8, class Source> CUBEPACK_INLINE auto load_row(const Source& x, Index r) {
    static_assert(Kept > 0, "each thread keeps at least one piece of a row");
    const Index width = x ? x.shape(Source::rank - 1) : 0;
    return rows::row_in<Kept>(rows::span_of(x, r, width), r, width);
}

}}  // namespace cubepack::rows

using cubepack::rows::load_row;

#endif
