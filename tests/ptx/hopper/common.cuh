// Types and helpers that several probes share.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;

#define KERNEL extern "C" __global__ void
#define INLINE __device__ __forceinline__

constexpr u32 UNTOUCHED = 0xcdcdcdcd;

INLINE u32 shared_address(const void* p) { return (u32)__cvta_generic_to_shared(p); }

INLINE void block_fill(void* to, int bytes) {
    for (int i = threadIdx.x; i < bytes / 4; i += blockDim.x) ((u32*)to)[i] = UNTOUCHED;
}

INLINE void block_copy(void* to, const void* from, int bytes) {
    for (int i = threadIdx.x; i < bytes / 4; i += blockDim.x) ((u32*)to)[i] = ((const u32*)from)[i];
}
