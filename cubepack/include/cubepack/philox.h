// Philox4x32-10, of Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011).
// Raw sources get it too, so it uses no name of cubepack's.
namespace cubepack {

struct PhiloxBlock { unsigned words[4]; };

// The counter's four words are those of `low` and then of `high`, each with its lower half first, as is the key.
__device__ __forceinline__ PhiloxBlock philox_block(unsigned long long key, unsigned long long low,
                                                    unsigned long long high) {
    unsigned c0 = unsigned(low), c1 = unsigned(low >> 32), c2 = unsigned(high), c3 = unsigned(high >> 32);
    unsigned k0 = unsigned(key), k1 = unsigned(key >> 32);
#pragma unroll
    for (int pass = 0; pass < 10; ++pass) {
        const unsigned long long first = 0xD2511F53ull * c0, second = 0xCD9E8D57ull * c2;
        c0 = unsigned(second >> 32) ^ c1 ^ k0, c1 = unsigned(second);
        c2 = unsigned(first >> 32) ^ c3 ^ k1, c3 = unsigned(first);
        k0 += 0x9E3779B9u, k1 += 0xBB67AE85u;
    }
    return {{c0, c1, c2, c3}};
}

}  // namespace cubepack

// The numbers of one stream, of which the first `offset` are skipped.
struct Philox {
    __device__ __forceinline__ Philox(unsigned long long seed, unsigned long long stream, unsigned long long offset = 0)
        : key_(seed), stream_(stream), place_(offset), held_(), holds_(false) {}

    __device__ __forceinline__ unsigned next() {
        const unsigned at = unsigned(place_) & 3;
        if (at == 0 || !holds_) held_ = cubepack::philox_block(key_, place_ >> 2, stream_), holds_ = true;
        ++place_;
        // An index that varies would move the words from registers to memory.
        return at < 2 ? (at == 0 ? held_.words[0] : held_.words[1]) : (at == 2 ? held_.words[2] : held_.words[3]);
    }

    // In [0, 1). It takes 24 bits, since more could round up to 1.
    __device__ __forceinline__ float uniform() { return float(next() >> 8) * (1.0f / 16777216.0f); }

    // Box and Muller's, from two numbers. The first is never 0, and has all its 32 bits in the tail.
    __device__ __forceinline__ float normal() {
        const float radius = sqrtf(-2.0f * logf((float(next()) + 0.5f) * (1.0f / 4294967296.0f)));
        return radius * cosf(6.28318531f * uniform());
    }

  private:
    unsigned long long key_, stream_, place_;
    cubepack::PhiloxBlock held_;
    bool holds_;
};
