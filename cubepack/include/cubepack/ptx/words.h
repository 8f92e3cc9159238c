// The types that registers have. What nearly every instruction uses is a macro, since that compiles fastest.
#ifndef CUBEPACK_PTX_WORDS_H
#define CUBEPACK_PTX_WORDS_H

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define F32(bits) __builtin_bit_cast(float, (u32)(bits))
#define F64(bits) __builtin_bit_cast(double, (u64)(bits))
#define BITS32(value) __builtin_bit_cast(u32, (float)(value))
#define BITS64(value) __builtin_bit_cast(u64, (double)(value))

#define CUBEPACK_PTX_VISIBLE [[gnu::visibility("default")]]
#define CUBEPACK_PTX_EXPORT extern "C" CUBEPACK_PTX_VISIBLE
#define CUBEPACK_PTX_INLINE [[gnu::always_inline]] inline
#define CUBEPACK_PTX_APART [[gnu::noinline]] inline

namespace cubepack::ptx {

// A loose type may lie at any address.
#define CUBEPACK_PTX_WORD(name, type) \
    typedef type name;                \
    typedef type loose_##name __attribute__((aligned(1), may_alias));
CUBEPACK_PTX_WORD(u8, unsigned char)
CUBEPACK_PTX_WORD(u16, unsigned short)
CUBEPACK_PTX_WORD(u32, unsigned)
CUBEPACK_PTX_WORD(u64, unsigned long long)
CUBEPACK_PTX_WORD(u128, unsigned __int128)
CUBEPACK_PTX_WORD(s8, signed char)
CUBEPACK_PTX_WORD(s16, short)
CUBEPACK_PTX_WORD(s32, int)
CUBEPACK_PTX_WORD(s64, long long)
CUBEPACK_PTX_WORD(s128, __int128)
#undef CUBEPACK_PTX_WORD

template <unsigned size> struct Bytes { u8 bytes[size]; };

}  // namespace cubepack::ptx

#endif
