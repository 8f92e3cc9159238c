// Turns a kernel function into the entry that the runtime calls for a range of blocks.
#ifndef CUBEPACK_CPU_EXPORT_H
#define CUBEPACK_CPU_EXPORT_H

#include "cubepack/cpu/thread_state.h"

namespace cubepack::cpu {

// A by-value parameter is copied out, as its bytes may be unaligned and its type need have no constructor.
template <class Ty> union Parameter {
    Ty value;
    __forceinline__ explicit Parameter(void* bytes) { __builtin_memcpy((void*)&value, bytes, sizeof(Ty)); }
    __forceinline__ ~Parameter() {}
};

template <class Ty> union Parameter<Ty&> {
    Ty* address;
    __forceinline__ explicit Parameter(void* bytes) : address(static_cast<Ty*>(bytes)) {}
};

template <class Ty> __forceinline__ const Ty& value_of(const Parameter<Ty>& given) { return given.value; }
template <class Ty> __forceinline__ Ty& value_of(const Parameter<Ty&>& given) { return *given.address; }

template <unsigned... positions> struct Positions {};

// By the compilers' built-ins: recursion would pass their depth limit.
#ifdef __clang__
template <class Ty, Ty... positions> struct Counted { using type = Positions<positions...>; };
template <unsigned count> using CountUp = __make_integer_seq<Counted, unsigned, count>;
#else
template <unsigned count> struct CountUp { using type = Positions<__integer_pack(count)...>; };
#endif

// Not inlined: a thread's first use of the library's thread-local storage allocates it, and some versions
// of glibc lose vector registers when they do. Here none is in use.
[[gnu::noinline, maybe_unused]] static void enter_library(Host* given) {
    host = given;
    gridDim = dim3(given->grid[0], given->grid[1], given->grid[2]);
    blockDim = dim3(given->block[0], given->block[1], given->block[2]);
}

template <auto kernel, class Order, class... Params> struct ThreadsEntry;

template <auto kernel, unsigned... position, class... Params>
struct ThreadsEntry<kernel, Positions<position...>, Params...> {
    static void run(Host* given) { run_blocks(*given, Parameter<Params>(given->params[position])...); }

    [[gnu::noinline]] static void run_thread(Host* given, unsigned x, unsigned y, unsigned z) {
        threadIdx = {x, y, z};
#ifdef CUBEPACK_LOCKSTEP
        cubepack_begin_trail(thread_rank());
#endif
        kernel(value_of(Parameter<Params>(given->params[position]))...);
#ifdef CUBEPACK_LOCKSTEP
        cubepack_swap_trail(nullptr);
#endif
    }

    static __forceinline__ void run_blocks(Host& given, const Parameter<Params>&... params) {
        uint3 block = unravel(given.first_block, gridDim.x, gridDim.y);
        for (long long left = given.last_block - given.first_block; left > 0; --left) {
            blockIdx.x = block.x, blockIdx.y = block.y, blockIdx.z = block.z;
            if (given.uses_fibers) {
                const unsigned index[] = {block.x, block.y, block.z};
                given.services->run_block_as_fibers(&given, run_thread, index);
            } else {
                for (unsigned z = 0; z < blockDim.z; ++z)
                    for (unsigned y = 0; y < blockDim.y; ++y) run_row(given, y, z, params...);
            }
            if (++block.x < gridDim.x) continue;
            block.x = 0;
            if (++block.y == gridDim.y) block.y = 0, ++block.z;
        }
    }

    // The loop vectorizes only if the compiler can see that the usual global index does not wrap. The test
    // shows it for an unsigned index, and passing x through a signed sum shows it for an int.
    static __forceinline__ void run_row(Host& given, unsigned y, unsigned z,
                                        const Parameter<Params>&... params) {
        unsigned width = blockDim.x;
        if (width <= 1024 && blockIdx.x * width < 0x7fffffff - 2048) {
            int first = blockIdx.x * width;
            threadIdx.y = y, threadIdx.z = z;
            for (int x = 0; x < int(width); ++x) {
                threadIdx.x = unsigned(first + x) - blockIdx.x * width;
                kernel(value_of(params)...);
            }
        } else {
            for (unsigned x = 0; x < width; ++x) run_thread(&given, x, y, z);
        }
    }
};

template <auto kernel, class... Params> __forceinline__ void run_threads(Host* given, void (*)(Params...)) {
    enter_library(given);
    ThreadsEntry<kernel, typename CountUp<sizeof...(Params)>::type, Params...>::run(given);
}

template <auto kernel, class... Params, unsigned... position>
__forceinline__ void call_with_range(Host* given, Positions<position...>) {
    kernel(given->first_block, given->last_block, value_of(Parameter<Params>(given->params[position]))...);
}

template <auto kernel, class... Params>
__forceinline__ void run_ranges(Host* given, void (*)(long long, long long, Params...)) {
    enter_library(given);
    call_with_range<kernel, Params...>(given, typename CountUp<sizeof...(Params)>::type());
}

// A user's kernel is exported by a pointer. Its own symbol must stay in the library, to show its launch bounds.
// A generated one is exported by name, and has none: a copy that is never called would only slow the compiler.
template <class Given> struct Symbol {
    template <class Kernel> static __forceinline__ void keep(Kernel) {}
};
template <class Function> struct Symbol<Function*> {
    static __forceinline__ void keep(Function* kernel) { asm volatile("" : : "r"(kernel)); }
};

}  // namespace cubepack::cpu

#define CUBEPACK_EXPORT(symbol, run, ...)                                                                 \
    extern "C" __attribute__((visibility("default"))) void symbol(::cubepack::cpu::Host* cubepack_host) { \
        ::cubepack::cpu::Symbol<decltype(__VA_ARGS__)>::keep(__VA_ARGS__);                                \
        ::cubepack::cpu::run<(__VA_ARGS__)>(cubepack_host, __VA_ARGS__);                                  \
    }

// Exports `void kernel(params...)`, run once for each CUDA thread.
#define CUBEPACK_EXPORT_THREADS(symbol, ...) CUBEPACK_EXPORT(symbol, run_threads, __VA_ARGS__)

// Exports `void kernel(long long first_block, long long last_block, params...)`, which loops over the
// blocks from first_block up to but not including last_block, and never waits.
#define CUBEPACK_EXPORT_RANGES(symbol, ...) CUBEPACK_EXPORT(symbol, run_ranges, __VA_ARGS__)

#endif
