// Bit and integer intrinsics.
#ifndef CUBEPACK_CPU_INTEGER_INTRINSICS_H
#define CUBEPACK_CPU_INTEGER_INTRINSICS_H

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }

inline unsigned __brev(unsigned x) {
    x = (x & 0x55555555) << 1 | (x >> 1 & 0x55555555);
    x = (x & 0x33333333) << 2 | (x >> 2 & 0x33333333);
    return __builtin_bswap32((x & 0x0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f));
}

inline unsigned long long __brevll(unsigned long long x) { return 1ull * __brev(x) << 32 | __brev(x >> 32); }

inline int __mulhi(int x, int y) { return 1ll * x * y >> 32; }
inline unsigned __umulhi(unsigned x, unsigned y) { return 1ull * x * y >> 32; }
inline long long __mul64hi(long long x, long long y) { return __int128_t(x) * y >> 64; }

inline unsigned long long __umul64hi(unsigned long long x, unsigned long long y) {
    return __uint128_t(x) * y >> 64;
}

inline int __mul24(int x, int y) { return 1ll * (int(unsigned(x) << 8) >> 8) * (int(unsigned(y) << 8) >> 8); }
inline unsigned __umul24(unsigned x, unsigned y) { return (x & 0xffffff) * (y & 0xffffff); }
inline int __hadd(int x, int y) { return (0ll + x + y) >> 1; }
inline int __rhadd(int x, int y) { return (1ll + x + y) >> 1; }
inline unsigned __uhadd(unsigned x, unsigned y) { return (0ull + x + y) >> 1; }
inline unsigned __urhadd(unsigned x, unsigned y) { return (1ull + x + y) >> 1; }
inline unsigned __sad(int x, int y, unsigned z) { return z + (x > y ? 0u + x - y : 0u + y - x); }
inline unsigned __usad(unsigned x, unsigned y, unsigned z) { return z + (x > y ? x - y : y - x); }

inline int __dp4a(int x, int y, int sum) {
    unsigned total = sum;
    for (int shift = 0; shift < 32; shift += 8)
        total += (signed char)(x >> shift) * (signed char)(y >> shift);
    return total;
}

inline unsigned __dp4a(unsigned x, unsigned y, unsigned sum) {
    for (int shift = 0; shift < 32; shift += 8) sum += (x >> shift & 0xff) * (y >> shift & 0xff);
    return sum;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    unsigned long long bytes = 1ull * high << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
    return result;
}

inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift) {
    return (1ull * high << 32 | low) << (shift < 32 ? shift : 32) >> 32;
}

inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned shift) {
    return (1ull * high << 32 | low) >> (shift < 32 ? shift : 32);
}

inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
    return __funnelshift_lc(low, high, shift % 32);
}

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
    return __funnelshift_rc(low, high, shift % 32);
}

#endif
