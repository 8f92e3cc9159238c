// Shared memory in checked mode: its poison, and the subscripts that codegen/shared_checks.py rewrites.
#ifndef CUBEPACK_CHECKED_SHARED_H
#define CUBEPACK_CHECKED_SHARED_H
#include "cubepack/tensor.h"

namespace cubepack {

// Sets every bit of the block's shared memory: a NaN in each float type. On the CPU the runtime has done it.
CUBEPACK_INLINE void poison_shared() {
#if !defined(CUBEPACK_CPU) && !defined(cubepack_translated)
    extern __shared__ __align__(16) unsigned char cubepack_dynamic_start[];
    int dynamic, total;
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(dynamic));
    asm("mov.u32 %0, %%total_smem_size;" : "=r"(total));
    // Static memory lies below dynamic, from a multiple of 256. The total is rounded up, by less than that.
    const int end = int(__cvta_generic_to_shared(cubepack_dynamic_start)) + dynamic;
    const int start = (end - total + 255) & -256;
    const int rank = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    for (int at = start + rank; at < end; at += blockDim.x * blockDim.y * blockDim.z)
        asm volatile("st.shared.u8 [%0], %1;" : : "r"(at), "r"(0xff) : "memory");
    __syncthreads();
#endif
}

template <class Ty> constexpr i64 extent_of = 0;
template <class Ty, decltype(sizeof(0)) Count> constexpr i64 extent_of<Ty[Count]> = Count;

template <class Ty> struct Referent;
template <class Ty> struct Referent<Ty&> { using type = Ty; };

template <int Depth, class Ty> CUBEPACK_INLINE auto& subscripted(Ty& array, const i64* index) {
    if constexpr (Depth == 0) return array;
    else return subscripted<Depth - 1>(array[*index], index + 1);
}

template <int Depth, class Ty> CUBEPACK_INLINE void list_extents(Ty& array, i64* shape) {
    *shape = extent_of<Ty>;
    if constexpr (Depth > 1) list_extents<Depth - 1>(array[0], shape + 1);
}

// An index stays in brackets, where the compiler can still report a comma.
struct Subscript {
    template <class Num> CUBEPACK_INLINE constexpr Num operator[](Num index) const { return index; }
};

// `other[first][rest]...`, where the name of a shared array means something else.
template <bool, class Ours, class Named, When<!is_same<Ours, Named>> = 0, class Other, class First, class... Rest>
CUBEPACK_INLINE constexpr decltype(auto) shared_at(Other&& other, const char*, i64, Line, First first, Rest... rest) {
    if constexpr (sizeof...(Rest) == 0) return other[first];
    else return cubepack::shared_at<false, Ours, Named>(other[first], "", 0, {}, rest...);
}

// `array[indices]...`, for an array or a pointer to its rows. `Addressed` means that it follows an ampersand.
template <bool Addressed, class Ours, class Named, When<is_same<Ours, Named>> = 0, class Array, class... Num>
CUBEPACK_INLINE auto& shared_at(Array& array, const char* name, i64 rows, Line line, Num... indices) {
    constexpr int count = sizeof...(Num);
    const i64 index[] = {i64(indices)...}, first[count] = {};
    i64 shape[count];
    list_extents<count>(array, shape);
    shape[0] = rows;
    bool inside = true;
    for (int d = 0; d < count; ++d)  // a pointer may be one past the end
        inside &= index[d] >= 0 && index[d] < shape[d] + (Addressed && d == count - 1);
    if (inside) return subscripted<count>(array, index);
    report_fault<count>(-1, index, shape, line, name);
    // What is reached through a pointer may be longer than `nowhere`, and may have to be shared memory.
    using Item = typename Referent<decltype(subscripted<count>(array, index))>::type;
    return rows && (Addressed || extent_of<Item>) ? subscripted<count>(array, first) : nowhere<Item>();
}

}  // namespace cubepack

#endif
