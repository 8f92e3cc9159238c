// nvcuda::wmma for the CPU: 16 x 16 x 16, from __half or __nv_bfloat16 into float.
//
// Lane l holds the eight elements from 8 * l of its matrix in row-major order. Each operation is done
// once for the whole warp, when its last lane arrives.
#ifndef CUBEPACK_CPU_WMMA_H
#define CUBEPACK_CPU_WMMA_H

#include "cubepack/cpu/bfloat16.h"

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };

template <class Use, int m, int n, int k, class Ty, class Layout = void> struct fragment {
    static_assert(m == 16 && n == 16 && k == 16, "on the CPU, wmma supports only 16 x 16 x 16");
    static_assert(cubepack::cpu::same<Use, accumulator>
                      ? cubepack::cpu::same<Ty, float> && cubepack::cpu::same<Layout, void>
                      : cubepack::cpu::one_of<Ty, __half, __nv_bfloat16> &&
                            cubepack::cpu::one_of<Layout, row_major, col_major>,
                  "on the CPU, wmma multiplies __half or __nv_bfloat16, with a layout, into float");

    using element_type = Ty;
    using storage_element_type = Ty;
    // As on a GPU, a __half fragment holds each of its elements twice.
    enum { num_elements = cubepack::cpu::same<Ty, __half> ? 16 : 8, num_storage_elements = num_elements };
    Ty x[num_elements];

#ifdef CUBEPACK_SANITIZED
    // Fragments are passed by reference, and C++ allows a reference's address to be one past an array's end.
    static constexpr unsigned long long cubepack_mark = 0x746e656d67617266;
    unsigned long long cubepack_own_mark = cubepack_mark;

    void cubepack_check() const {
        if (cubepack_own_mark != cubepack_mark)
            cubepack_refuse("out-of-bounds", "a wmma fragment is outside its array");
    }
#else
    void cubepack_check() const {}
#endif
};

}  // namespace nvcuda::wmma

namespace cubepack::cpu::wmma {

template <class Ty> struct Transfer {
    Ty* elements;
    Ty* memory;
    unsigned stride;
    bool column_major;

    Ty& in_memory(unsigned lane, unsigned i) const {
        size_t row = lane / 2, column = lane % 2 * 8 + i % 8;
        return column_major ? memory[column * stride + row] : memory[row * stride + column];
    }
};

template <class Ty> struct Product {
    float* d;
    const Ty *a, *b;
    const float* c;
};

inline void require_whole_warp(unsigned lanes) {
    if (lanes != ~0u) fail("wmma needs all 32 lanes of a warp, but only 0x%08x are running", lanes);
}

template <class Ty> void check(const Transfer<Ty>& transfer) {
    // A NumPy array starts on 16 bytes where a GPU's would start on 256, so only that much can be asked.
    size_t offset = reinterpret_cast<size_t>(transfer.memory) % 32;
    if (offset % 16 || (offset && host->services->is_shared(host, transfer.memory))) {
#ifdef CUBEPACK_SANITIZED
        cubepack_refuse("misaligned", "a wmma pointer must be aligned to 32 bytes");
#endif
        fail("a wmma pointer must be aligned to 32 bytes, but is %zu bytes past that", offset);
    }
    if (transfer.stride * sizeof(Ty) % 16)
        fail("a wmma stride must be a multiple of 16 bytes, but is %u elements of %zu bytes", transfer.stride,
             sizeof(Ty));
}

template <class Ty, unsigned count, bool store> void resolve_transfer(void* const* records, unsigned lanes) {
    require_whole_warp(lanes);
    const Transfer<Ty> first = *static_cast<Transfer<Ty>*>(records[0]);
    check(first);
    for (unsigned lane = 0; lane < 32; ++lane) {
        const Transfer<Ty> own = *static_cast<Transfer<Ty>*>(records[lane]);
        if (own.memory != first.memory || own.stride != first.stride ||
            own.column_major != first.column_major)
            fail("all lanes must give wmma the same pointer, stride and layout, but lane %u differs", lane);
        for (unsigned i = 0; i < count; ++i) {
            if constexpr (store)
                first.in_memory(lane, i) = own.elements[i];
            else
                own.elements[i] = first.in_memory(lane, i);
        }
    }
}

// One lane makes the whole warp's accesses, so the sanitizer must know that all lanes wait for them.
inline void order_warp() {
#ifdef CUBEPACK_SANITIZED
    __syncwarp();
#endif
}

template <bool store, class Ty, unsigned count>
void transfer(const Ty (&elements)[count], const Ty* memory, unsigned stride, bool column_major) {
    Transfer<Ty> record{const_cast<Ty*>(elements), const_cast<Ty*>(memory), stride, column_major};
    order_warp();
    warp_barrier(~0u, resolve_transfer<Ty, count, store>, &record);
    order_warp();
}

template <class Ty> void resolve_product(void* const* records, unsigned lanes) {
    require_whole_warp(lanes);
    using Row = float __attribute__((vector_size(64)));
    Ty narrow_a[256], narrow_b[256];
    Row b[16], sum[16];
    for (unsigned lane = 0; lane < 32; ++lane) {
        const Product<Ty>& own = *static_cast<Product<Ty>*>(records[lane]);
        __builtin_memcpy(narrow_a + 8 * lane, own.a, 8 * sizeof(Ty));
        __builtin_memcpy(narrow_b + 8 * lane, own.b, 8 * sizeof(Ty));
        __builtin_memcpy(reinterpret_cast<float*>(sum) + 8 * lane, own.c, 8 * sizeof(float));
    }
    float a[256];
    for (unsigned i = 0; i < 256; ++i) a[i] = narrow_a[i], reinterpret_cast<float*>(b)[i] = narrow_b[i];
    for (unsigned row = 0; row < 16; ++row)
        for (unsigned k = 0; k < 16; ++k) sum[row] += a[16 * row + k] * b[k];
    for (unsigned lane = 0; lane < 32; ++lane) {
        float* d = static_cast<Product<Ty>*>(records[lane])->d;
        __builtin_memcpy(d, reinterpret_cast<float*>(sum) + 8 * lane, 8 * sizeof(float));
    }
}

using Accumulator = nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float>;

}  // namespace cubepack::cpu::wmma

namespace nvcuda::wmma {

template <class Fragment> void fill_fragment(Fragment& target, const typename Fragment::element_type& value) {
    target.cubepack_check();
    for (auto& element : target.x) element = value;
}

template <class Use, class Ty, class Layout, cubepack::cpu::If<!cubepack::cpu::same<Use, accumulator>> = 0>
void load_matrix_sync(fragment<Use, 16, 16, 16, Ty, Layout>& target, const Ty* memory, unsigned stride) {
    target.cubepack_check();
    cubepack::cpu::wmma::transfer<false>(target.x, memory, stride, cubepack::cpu::same<Layout, col_major>);
}

inline void load_matrix_sync(cubepack::cpu::wmma::Accumulator& target, const float* memory, unsigned stride,
                             layout_t layout) {
    target.cubepack_check();
    cubepack::cpu::wmma::transfer<false>(target.x, memory, stride, layout == mem_col_major);
}

inline void store_matrix_sync(float* memory, const cubepack::cpu::wmma::Accumulator& source, unsigned stride,
                              layout_t layout) {
    source.cubepack_check();
    cubepack::cpu::wmma::transfer<true>(source.x, memory, stride, layout == mem_col_major);
}

template <class Ty, class LayoutA, class LayoutB>
void mma_sync(cubepack::cpu::wmma::Accumulator& d, const fragment<matrix_a, 16, 16, 16, Ty, LayoutA>& a,
              const fragment<matrix_b, 16, 16, 16, Ty, LayoutB>& b,
              const cubepack::cpu::wmma::Accumulator& c) {
    d.cubepack_check(), a.cubepack_check(), b.cubepack_check(), c.cubepack_check();
    cubepack::cpu::wmma::Product<Ty> record{d.x, a.x, b.x, c.x};
    cubepack::cpu::warp_barrier(~0u, cubepack::cpu::wmma::resolve_product<Ty>, &record);
}

}  // namespace nvcuda::wmma

#endif
