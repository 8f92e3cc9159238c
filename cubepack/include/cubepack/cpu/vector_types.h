// char1 to double4 and dim3, with CUDA's sizes and alignments.
#ifndef CUBEPACK_CPU_VECTOR_TYPES_H
#define CUBEPACK_CPU_VECTOR_TYPES_H

#define CUBEPACK_VECTORS(name, T)                                                 \
    struct name##1 { T x; };                                                      \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
    struct name##3 { T x, y, z; };                                                \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
    constexpr name##1 make_##name##1(T x) { return {x}; }                         \
    constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }                 \
    constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }         \
    constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

CUBEPACK_VECTORS(char, signed char)
CUBEPACK_VECTORS(uchar, unsigned char)
CUBEPACK_VECTORS(short, short)
CUBEPACK_VECTORS(ushort, unsigned short)
CUBEPACK_VECTORS(int, int)
CUBEPACK_VECTORS(uint, unsigned)
CUBEPACK_VECTORS(long, long)
CUBEPACK_VECTORS(ulong, unsigned long)
CUBEPACK_VECTORS(longlong, long long)
CUBEPACK_VECTORS(ulonglong, unsigned long long)
CUBEPACK_VECTORS(float, float)
CUBEPACK_VECTORS(double, double)
#undef CUBEPACK_VECTORS

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
    constexpr operator uint3() const { return {x, y, z}; }
};

#endif
