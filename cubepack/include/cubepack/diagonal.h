// Eight threads share a square of 8 x 8 elements so that each holds one element of every row and of every column.
// Together they can then move a whole row at a time, or a whole column, whichever an array keeps side by side,
// and no element has to pass between threads.
#ifndef CUBEPACK_DIAGONAL_H
#define CUBEPACK_DIAGONAL_H
#include "cubepack/operand.h"

namespace cubepack {

// In row r, a thread has column r ^ thread.
struct Square {
    static constexpr int side = 8;
    Index rows, columns;  // from its corner to the edges of the arrays
    int thread;
};

// One thread's elements of one array, by row.
template <class Elem, bool Loaded> struct Diagonal {
    static constexpr int side = Square::side;
    Elem* corner;
    bool by_columns;
    Index between_lines, within_line;
    Acc<Elem> values[side];

    CUBEPACK_INLINE void load(Square square) {
        Stored<Elem> stored[side] = {};
        if constexpr (Loaded) {
            each_line(square, [&](int line, Elem* at) { stored[line] = *reinterpret_cast<const Stored<Elem>*>(at); });
            exchange(stored, square);
        }
#pragma unroll
        for (int row = 0; row < side; ++row) values[row] = Loaded ? Acc<Elem>(stored[row]) : Acc<Elem>();
    }

    CUBEPACK_INLINE void store(Square square) {
        if constexpr (is_same<Elem, Plain<Elem>>) {
            exchange(values, square);
            each_line(square, [&](int line, Elem* at) { *at = Elem(values[line]); });
        }
    }

    template <class Move> CUBEPACK_INLINE void each_line(Square square, Move move) const {
        const Index lines = by_columns ? square.columns : square.rows;
        const Index length = by_columns ? square.rows : square.columns;
#pragma unroll
        for (int line = 0; line < side; ++line) {
            const int place = line ^ square.thread;
            if (line < lines && place < length) move(line, corner + (line * between_lines + place * within_line));
        }
    }

    // Between the order of rows and that of columns. It goes bit by bit, since registers cannot be indexed.
    template <class Value> CUBEPACK_INLINE void exchange(Value (&held)[side], Square square) const {
        if (!by_columns) return;
#pragma unroll
        for (int bit = 1; bit < side; bit *= 2) {
#pragma unroll
            for (int k = 0; k < side; ++k) {
                if (k & bit) continue;
                const Value low = held[k], high = held[k | bit];
                if (square.thread & bit) held[k] = high, held[k | bit] = low;
            }
        }
    }
};

template <class Elem, bool Loaded, int Rank>
CUBEPACK_INLINE Diagonal<Elem, Loaded> diagonal_of(Operand<Elem, Loaded, Rank> operand, const Index* corner) {
    const Index down = operand.step_down(), across = operand.step();
    const bool by_columns = operand.runs_down();
    return {operand.at(corner), by_columns, by_columns ? across : down, by_columns ? down : across};
}

// As in run_lanes, all loads come before any store.
template <class Body, class... Held> CUBEPACK_INLINE void run_diagonal(Body body, Square square, Held... held) {
    (held.load(square), ...);
#pragma unroll
    for (int row = 0; row < Square::side; ++row) {
        const int column = row ^ square.thread;
        if (row < square.rows && column < square.columns) body(row, column, held.values[row]...);
    }
    (held.store(square), ...);
}

}  // namespace cubepack

#endif
