// A block and a thread of translated PTX, and the entry that the runtime calls for a range of blocks.
#ifndef CUBEPACK_PTX_THREADS_H
#define CUBEPACK_PTX_THREADS_H

#include "cubepack/cpu/abi.h"
#include "cubepack/ptx/checks.h"

namespace cubepack::ptx {

using cpu::Host;

constexpr u32 shared_start = 1024, shared_end = 1 << 18;  // as in shared_layout.py
constexpr u32 stack_bytes = 512 * 1024;
constexpr u32 longest_position = 48;
constexpr int shared_poison = 0xff;  // a NaN or -1

// A kernel's list of them ends with one whose address is 0.
struct SharedArray {
    u32 number, address, size;
    bool is_dynamic;
    const char* name;
};

struct Kernel {
    const SharedArray* arrays;
    u32 static_bytes, parameter_count;
    const u32* parameter_sizes;
};

struct Block {
    const Kernel& kernel;
    u64 window;  // the host's address of the shared address 0
    u32 index[3];
};

struct Thread {
    Host* host;
    const Block* block;
    u64 window, stack_top;
    u32 index[3], lane, warp;
    u32 waits = 0;  // how often it has done something that orders its accesses
    u32 polls = 0;
    bool carry = false, exited = false;
    bool drops_result = false;  // of the atomic function that it is in
    u32 bulk_groups = 0, product_groups = 0;  // that it has committed
    // Of wgmma: the last group that is complete, the last that has an instruction, and how many it has started.
    u32 products_done = 0, last_product_group = 0, products_started = 0;
    bool has_fenced_products = false;
    // How far it has come, in each of the calls that it is in.
    u32 depth = 0;
    u64 position[longest_position];

    CUBEPACK_PTX_INLINE Thread(Host* given, const Block* own, u32 x, u32 y, u32 z)
        : host(given), block(own), window(own->window), index{x, y, z} {
        const u32 rank = (z * given->block[1] + y) * given->block[0] + x;
        stack_top = reinterpret_cast<u64>(__builtin_frame_address(0));
        lane = rank % 32, warp = rank / 32;
    }
};

// Ends the launch with a printf-style message.
template <class... Values> [[noreturn, gnu::cold]] void fail(const Thread& t, const char* format, Values... values) {
    t.host->services->fail(t.host, t.block->index, t.index, format, values...);
    __builtin_unreachable();
}

// For a variable that kernels have in different places.
inline u32 shared_address(const Thread& t, u32 number) {
    const SharedArray* array = t.block->kernel.arrays;
    while (array->number != number) ++array;
    return array->address;
}

inline void prepare_shared(const Host& host, const Block& block) {
    for (const SharedArray* array = block.kernel.arrays; array->address; ++array) {
        void* start = reinterpret_cast<void*>(block.window + array->address);
        const u32 size = array->is_dynamic ? host.shared_bytes : array->size;
        __builtin_memset(start, shared_poison, size);
        if constexpr (checked)
            if (array->name[0]) cubepack_hooks->declare_shared(array->name, start, size, 0);
    }
}

static __thread const Block* running_block;

template <void (*code)(Thread&)> void run_thread(Host* host, u32 x, u32 y, u32 z) {
    Thread t(host, running_block, x, y, z);
    code(t);
}

// For a kernel that needs no Backlog.
struct NoBacklog {
    void start_block(Host*) {}
    void end_block() {}
};

template <void (*code)(Thread&), bool waits, class State> void run_blocks(Host* host, const Kernel& kernel) {
    State state;
    const u64 window = reinterpret_cast<u64>(host->services->dynamic_shared(host)) - shared_start;
    for (u64 linear = host->first_block; linear < u64(host->last_block); ++linear) {
        const u64 row = linear / host->grid[0];
        const Block block{
            kernel, window, {u32(linear % host->grid[0]), u32(row % host->grid[1]), u32(row / host->grid[1])}};
        prepare_shared(*host, block);
        running_block = &block;
        if (waits || checked) {
            state.start_block(host);
            host->services->run_block_as_fibers(host, run_thread<code>, block.index);
            state.end_block();
            continue;
        }
        for (u32 z = 0; z < host->block[2]; ++z)
            for (u32 y = 0; y < host->block[1]; ++y)
                for (u32 x = 0; x < host->block[0]; ++x) {
                    Thread t(host, &block, x, y, z);
                    code(t);
                }
    }
}

inline void yield(Thread& t) { t.host->services->yield(t.host); }

}  // namespace cubepack::ptx

#endif
