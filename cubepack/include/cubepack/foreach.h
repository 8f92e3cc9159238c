// The loop of `foreach`: each block finds its member in the table that _native/call/tables.pyx writes and describes.
// It follows the dialect's loops.h.
namespace cubepack {

constexpr int elements_per_thread = 16;  // as in tables.pyx. Every vector's width divides it

// What a launch of its own would have had for parameters.
template <int Buffers, class OwnInfo> struct Member {
    static constexpr int row_words = 2 + Buffers;
    u64 addresses[Buffers];
    OwnInfo info;

    CUBEPACK_INLINE Member(const u64* table, const u64* row) {
        u64 words[sizeof info / 8];
#pragma unroll
        for (int k = 0; k < Buffers; ++k) addresses[k] = row[2 + k];
#pragma unroll
        for (int k = 0; k < int(sizeof info / 8); ++k) words[k] = table[int(row[0] >> 32) + k];
        memcpy((void*)&info, words, sizeof info);
    }

    template <class Elem> CUBEPACK_INLINE Elem* buffer(int k) const {
        Elem* pointer = reinterpret_cast<Elem*>(addresses[k]);
#ifndef CUBEPACK_CPU
        __builtin_assume(__isGlobal(pointer));  // as the compiler assumes of a parameter
#endif
        return pointer;
    }
};

// One block's share of a member: `length` elements from `first`.
template <int Width, class Body, class... Operands>
CUBEPACK_INLINE void run_share(Body body, [[maybe_unused]] u32 block, Index first, int length, Operands... operands) {
    const auto run_one = [&](Index i) { run_lanes<1>(body, i, operands.template lanes<1>(operands.at(&i))...); };
#ifdef CUBEPACK_CPU
    const auto enter = [&](i64 k) { cpu::enter_thread(block, unsigned(k % cube_size())); };  // as enter_element does
    if (((operands.step() == 1) && ...)) {
        for (i64 i = first; i < first + i64(length); ++i) {
            enter(i - first);
            run_lanes<1>(body, Index(i), operands.template lanes<1>(operands.origin + i)...);
        }
    } else {
        for (int k = 0; k < length; ++k) enter(k), run_one(first + k);
    }
#else
    const int thread = int(unit_pos()), threads = int(cube_size());
    int whole = 0;
    if constexpr (Width > 1) {
        const auto fits = [](auto operand) {
            const bool aligned = u64(operand.origin) % (Width * sizeof *operand.origin) == 0;
            return operand.step() == 0 || (operand.step() == 1 && aligned);
        };
        if ((fits(operands) && ...)) whole = length - length % Width;
#pragma unroll 1
        for (int k = thread * Width; k < whole; k += threads * Width) {
            const Index i = first + k;
            run_lanes<Width>(body, i, operands.template lanes<Width>(operands.at(&i))...);
        }
    }
#pragma unroll 1
    for (int k = whole + thread; k < length; k += threads) run_one(first + k);
#endif
}

// `open(member, then)` calls `then` with the member's operands.
template <class Own, int Width, class Body, class Open>
CUBEPACK_INLINE void for_each_member([[maybe_unused]] Blocks blocks, Body body, const u64* table, Open open) {
    const auto run_block = [&](u32 block) {
        const u64* rows = table + 1;
        int low = 0, high = int(table[0]) - 1;
        while (low < high) {
            const int middle = (low + high + 1) / 2;
            if (u32(rows[middle * Own::row_words]) <= block) low = middle;
            else high = middle - 1;
        }
        const u64* row = rows + low * Own::row_words;
        const Own member(table, row);
        const i64 share = i64(cube_size()) * elements_per_thread, first = (block - u32(row[0])) * share;
        const int length = int(smaller(share, i64(row[1]) - first));
        const auto on_member = [&](auto&&... each) { body(member, each...); };
        open(member, [&](auto... operands) { run_share<Width>(on_member, block, Index(first), length, operands...); });
    };
#ifdef CUBEPACK_CPU
    for (i64 block = blocks.first; block < blocks.last; ++block) run_block(u32(block));
#else
    run_block(blockIdx.x);
#endif
}

}  // namespace cubepack
