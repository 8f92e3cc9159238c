// Any trivially copyable value as 32-bit words, which is how it passes between threads. Raw sources use this too.
#ifndef CUBEPACK_WORDS_H
#define CUBEPACK_WORDS_H

namespace cubepack {

template <class Value> struct Words {
    static constexpr int count = (sizeof(Value) + 3) / 4;
    unsigned words[count];

    static __device__ __forceinline__ Words of(const Value& value) {
        Words result = {};
        memcpy(result.words, &value, sizeof value);
        return result;
    }

    // `blank` is overwritten, so that Value needs no default constructor.
    __device__ __forceinline__ Value into(Value blank) const {
        const Words copy = *this;  // whole words are loaded, whatever the value's alignment
        memcpy(static_cast<void*>(&blank), copy.words, sizeof blank);
        return blank;
    }
};

template <class Value>
__device__ __forceinline__ Value value_in_lane(unsigned mask, const Value& value, unsigned lane) {
    Words<Value> moved = Words<Value>::of(value);
#pragma unroll
    for (int k = 0; k < moved.count; ++k) moved.words[k] = __shfl_sync(mask, moved.words[k], int(lane));
    return moved.into(value);
}

}  // namespace cubepack

#endif
