// An array of @elementwise, and the elements of it that one thread holds.
#ifndef CUBEPACK_OPERAND_H
#define CUBEPACK_OPERAND_H
#include "cubepack/types.h"

namespace cubepack {

// The compiler moves integers of this size and alignment in one instruction, whatever they hold.
template <int Bytes> struct alignas(Bytes) Chunk {
    If<Bytes == 1, u8, If<Bytes == 2, u16, u32>> words[Bytes < 4 ? 1 : Bytes / 4];
};

// A bool may be a view of any byte.
template <class Elem> using Stored = If<is_same<Plain<Elem>, bool>, u8, Plain<Elem>>;

// Elem is const for an input. An output that is not Loaded starts as zero.
template <class Elem, bool Loaded, int Width> struct Lanes {
    Elem* first;
    bool repeats;  // one element stands for all the lanes
    Acc<Elem> values[Width];

    CUBEPACK_INLINE void load() {
        Stored<Elem> stored[Width];
        if constexpr (Loaded && Width > 1) {
            if (!repeats) {
                Chunk<sizeof stored> chunk = *reinterpret_cast<const Chunk<sizeof stored>*>(first);
                memcpy(stored, &chunk, sizeof stored);
            }
        }
        if constexpr (Loaded) {
            if (Width == 1 || repeats) {
#pragma unroll
                for (int lane = 0; lane < Width; ++lane) stored[lane] = *reinterpret_cast<const Stored<Elem>*>(first);
            }
        }
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) values[lane] = Loaded ? Acc<Elem>(stored[lane]) : Acc<Elem>();
    }

    CUBEPACK_INLINE void store() const {
        if constexpr (is_same<Elem, Plain<Elem>> && Width == 1) {
            *first = Elem(values[0]);
        } else if constexpr (is_same<Elem, Plain<Elem>>) {
            Elem stored[Width];
#pragma unroll
            for (int lane = 0; lane < Width; ++lane) stored[lane] = Elem(values[lane]);
            Chunk<sizeof stored> chunk;
            memcpy(&chunk, stored, sizeof stored);
            *reinterpret_cast<Chunk<sizeof stored>*>(first) = chunk;
        }
    }
};

template <class Elem, bool Loaded, int Rank> struct Operand {
    Elem* origin;
    const Word* strides;

    CUBEPACK_INLINE Index step() const { return Index(strides[Rank - 1]); }
    CUBEPACK_INLINE Index step_down() const { return Index(strides[Rank - 2]); }

    // Whether its elements lie closer together along the last axis but one than along the last.
    CUBEPACK_INLINE bool runs_down() const {
        const Index down = step_down(), across = step();
        return down && (down < 0 ? -down : down) < (across < 0 ? -across : across);
    }

    // Dense says that the last stride is 1.
    template <bool Dense = false> CUBEPACK_INLINE Elem* at(const Index* position) const {
        Index offset = Dense ? position[Rank - 1] : 0;
#pragma unroll
        for (int d = 0; d < Rank - Dense; ++d) offset += position[d] * Index(strides[d]);
        return origin + offset;
    }

    template <int Width, bool Repeats = true> CUBEPACK_INLINE Lanes<Elem, Loaded, Width> lanes(Elem* first) const {
        return {first, Repeats && !is_same<Elem, Plain<Elem>> && step() == 0};
    }
};

// All loads come before any store, so an output may be the very view that an input is.
template <int Width, class Body, class... Held> CUBEPACK_INLINE void run_lanes(Body body, Index i, Held... held) {
    (held.load(), ...);
#pragma unroll
    for (int lane = 0; lane < Width; ++lane) body(i + lane, held.values[lane]...);
    (held.store(), ...);
}

}  // namespace cubepack

#endif
