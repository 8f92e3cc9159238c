// What a compiled kernel and the runtime in the extension share. A kernel library links against
// neither Python nor the extension: it reaches the runtime only through these pointers.
#ifndef CUBEPACK_CPU_ABI_H
#define CUBEPACK_CPU_ABI_H

namespace cubepack::cpu {

constexpr unsigned max_dynamic_shared_bytes = 227 * 1024;

struct Host;

using Entry = void (*)(Host*);
using ThreadMain = void (*)(Host*, unsigned x, unsigned y, unsigned z);

// Completes a warp operation, once, for all of `lanes`. `records[lane]` is what that lane passed.
using Resolver = void (*)(void* const* records, unsigned lanes);

struct Services {
    void (*run_block_as_fibers)(Host*, ThreadMain, const unsigned* block_index);
    void (*block_barrier)(Host*);
    // Waits for every live lane of `mask` to arrive with the same mask and resolver.
    void (*warp_barrier)(Host*, unsigned mask, Resolver, void* record);
    unsigned (*active_mask)(Host*);
    unsigned char* (*dynamic_shared)(Host*);
    bool (*is_shared)(Host*, const void* pointer);
    int (*print)(const char* format, __builtin_va_list);
    // Abandons the launch and does not return.
    void (*fail)(Host*, const unsigned* block_index, const unsigned* thread_index, const char* format, ...);
};

// One operating-system thread's part in one launch.
struct Host {
    const Services* services;
    void** params;
    unsigned grid[3], block[3];
    long long first_block, last_block;  // linear, half open
    bool uses_fibers;
    unsigned pending_votes;  // true predicates brought to the block barrier now filling
    unsigned votes;          // the same, for the barrier that completed last
};

}  // namespace cubepack::cpu

#endif
