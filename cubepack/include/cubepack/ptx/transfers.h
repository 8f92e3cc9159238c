// What a bulk or tensor copy does to the bytes. When it does so is for backlog.h to say.
#ifndef CUBEPACK_PTX_TRANSFERS_H
#define CUBEPACK_PTX_TRANSFERS_H

#include "cubepack/ptx/floats.h"
#include "cubepack/ptx/memory.h"
#include "cubepack/tensor_map_abi.h"

namespace cubepack::ptx {

using cpu::MapType;
using cpu::TensorMap;

constexpr u32 chunk_bytes = 16;

enum class Reduction { none, add, min, max, inc, dec, bit_and, bit_or, bit_xor };

// A swizzle permutes the chunks of each `span` bytes by the number of their 128-byte line.
inline u64 swizzled(u64 address, u32 span, u32 first_line = 0) {
    return span ? address ^ (((address >> 7) - first_line) & (span / chunk_bytes - 1)) << 4 : address;
}

template <class Word, class Combine> inline void update_items(u64 to, u64 from, u32 bytes, Combine combine) {
    for (u32 at = 0; at < bytes; at += sizeof(Word)) {
        Word given, old = load_atomically<Word>(to + at);
        __builtin_memcpy(&given, pointer_to(from + at), sizeof given);
        while (!swap_if<Word>(to + at, old, combine(old, given))) {}
    }
}

template <class Word> inline void reduce_integers(Reduction how, u64 to, u64 from, u32 bytes) {
    update_items<Word>(to, from, bytes, [how](Word old, Word given) -> Word {
        switch (how) {
            case Reduction::min: return MIN(old, given);
            case Reduction::max: return MAX(old, given);
            case Reduction::inc: return old >= given ? 0 : old + 1;
            case Reduction::dec: return old == 0 || old > given ? given : old - 1;
            case Reduction::bit_and: return old & given;
            case Reduction::bit_or: return old | given;
            case Reduction::bit_xor: return old ^ given;
            default: return old + given;
        }
    });
}

template <class Word, class Of> inline void reduce_floats(Reduction how, u64 to, u64 from, u32 bytes, bool flushes) {
    update_items<Word>(to, from, bytes, [=](Word old, Word given) -> Word {
        const double a = widen<Of>(flushes ? flush<Of>(old) : old), b = widen<Of>(flushes ? flush<Of>(given) : given);
        const double value = how == Reduction::add ? a + b : extreme(how == Reduction::max, false, a, b);
        return flushes ? flush<Of>(narrow<Of>(value, rn, false)) : narrow<Of>(value, rn, false);
    });
}

CUBEPACK_PTX_APART void reduce_bytes(Reduction how, MapType type, u64 to, u64 from, u32 bytes) {
    switch (type) {
        case MapType::i32: return reduce_integers<s32>(how, to, from, bytes);
        case MapType::u32: return reduce_integers<u32>(how, to, from, bytes);
        case MapType::i64: return reduce_integers<s64>(how, to, from, bytes);
        case MapType::u64: return reduce_integers<u64>(how, to, from, bytes);
        case MapType::f16: return reduce_floats<u16, f16>(how, to, from, bytes, false);
        case MapType::bf16: return reduce_floats<u16, bf16>(how, to, from, bytes, false);
        case MapType::f64:
            return update_items<u64>(to, from, bytes, [](u64 a, u64 b) { return BITS64(F64(a) + F64(b)); });
        default:
            return reduce_floats<u32, f32>(how, to, from, bytes, type == MapType::f32_ftz || type == MapType::tf32_ftz);
    }
}

// Whether PTX has this reduction of a tensor of this type.
inline bool can_reduce(Reduction how, MapType type) {
    const bool is_extreme = how == Reduction::min || how == Reduction::max;
    switch (type) {
        case MapType::u8: case MapType::u16: return false;
        case MapType::u32: return true;
        case MapType::i32: case MapType::u64: case MapType::i64: return how != Reduction::inc && how != Reduction::dec;
        case MapType::f16: case MapType::bf16: return how == Reduction::add || is_extreme;
        default: return how == Reduction::add;
    }
}

// Bytes that lie together on both sides. Where a box reaches outside its tensor, `tensor` is 0.
struct Run {
    u64 shared, tensor;
    u32 bytes;
};

struct Box {
    TensorMap map;
    s32 corner[5];

    // A step along the innermost axis counts only for an interleaved tensor.
    u32 count(int axis) const { return axis ? (map.box[axis] + map.steps[axis] - 1) / map.steps[axis] : map.box[0]; }

    u32 bytes() const {
        u32 total = map.strides[0];
        for (int axis = 0; axis < map.rank; ++axis) total *= count(axis);
        return total;
    }

    template <class Visit> void for_each_run(u64 shared, Visit visit) const {
        const u32 row_bytes = map.box[0] * map.strides[0], rows = bytes() / row_bytes;
        const s64 first = corner[0] * s64(map.strides[0]), end = map.extents[0] * map.strides[0];
        for (u32 row = 0; row < rows; ++row) {
            u64 start = map.address;
            bool is_inside = true;
            for (u32 axis = 1, rest = row; axis < map.rank; rest /= count(axis++)) {
                const u64 index = corner[axis] + s64(rest % count(axis)) * map.steps[axis];
                is_inside &= index < map.extents[axis];
                start += index * map.strides[axis];
            }
            for (s64 at = first; at < first + row_bytes; at += chunk_bytes, shared += chunk_bytes) {
                const u32 inside = is_inside && at >= 0 && at < end ? MIN(end - at, chunk_bytes) : 0;
                const u64 place = swizzled(shared, map.swizzle);
                if (inside) visit(Run{place, start + at, inside});
                if (inside < chunk_bytes) visit(Run{place + inside, 0, chunk_bytes - inside});
            }
        }
    }
};

struct Transfer {
    enum Form { bytes_only, tensor_load, tensor_store, value };

    Form form;
    u64 to, from;  // the tensor's side is in the box, and a value is in `words`
    u32 bytes;
    Reduction reduction;
    MapType type;
    union {
        Box box;
        u32 words[4];
    };

    // Calls visit(to, from, bytes). `from` is 0 for what a load fills in.
    template <class Visit> void for_each_run(Visit visit) const {
        if (form == tensor_load) box.for_each_run(to, [&](Run run) { visit(run.shared, run.tensor, run.bytes); });
        else if (form == tensor_store)
            box.for_each_run(from, [&](Run run) { run.tensor ? visit(run.tensor, run.shared, run.bytes) : void(); });
        else visit(to, form == value ? reinterpret_cast<u64>(words) : from, bytes);
    }

    CUBEPACK_PTX_APART void carry_out() const {
        const bool rounds = form == tensor_load && (type == MapType::tf32 || type == MapType::tf32_ftz);
        for_each_run([&](u64 target, u64 source, u32 size) {
            if (!source) fill(target, size);
            else if (reduction != Reduction::none) reduce_bytes(reduction, type, target, source, size);
            else __builtin_memmove(pointer_to(target), pointer_to(source), size);
            for (u32 k = 0; rounds && k < size / 4; ++k) {
                u32& word = static_cast<u32*>(pointer_to(target))[k];
                word = narrow<tf32>(F32(word), rn, false);
            }
        });
    }

    // The pattern is a NaN in every floating type.
    void fill(u64 target, u32 size) const {
        for (u64 at = target; at < target + size; ++at)
            *static_cast<u8*>(pointer_to(at)) = !box.map.nan_fill ? 0 : at % 2 ? 0x7f : 0xf7;
    }
};

}  // namespace cubepack::ptx

#endif
