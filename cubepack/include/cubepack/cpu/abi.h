// What a compiled kernel and the runtime in the extension share. A kernel library links against
// neither Python nor the extension: it reaches the runtime only through these pointers.
#ifndef CUBEPACK_CPU_ABI_H
#define CUBEPACK_CPU_ABI_H

namespace cubepack::cpu {

constexpr unsigned max_dynamic_shared_bytes = 227 * 1024;
constexpr unsigned named_barrier_count = 16;

struct Host;

using Entry = void (*)(Host*);
using ThreadMain = void (*)(Host*, unsigned x, unsigned y, unsigned z);

// Completes a warp operation, once, for all of `lanes`. `records[lane]` is what that lane passed.
using Resolver = void (*)(void* const* records, unsigned lanes);

struct Services {
    void (*run_block_as_fibers)(Host*, ThreadMain, const unsigned* block_index);
    void (*block_barrier)(Host*);
    // Waits for every live lane of `mask` to arrive with the same mask and resolver. Only with no resolver, as for
    // __syncwarp, does it order memory.
    void (*warp_barrier)(Host*, unsigned mask, Resolver, void* record);
    unsigned (*active_mask)(Host*);
    unsigned char* (*dynamic_shared)(Host*);
    bool (*is_shared)(Host*, const void* pointer);
    int (*print)(const char* format, __builtin_va_list);
    // Abandons the launch and does not return.
    void (*fail)(Host*, const unsigned* block_index, const unsigned* thread_index, const char* format, ...);
    // Lets every other thread of the block have a turn, for one that spins. It orders nothing.
    void (*yield)(Host*);
    // Waits until no lane of the warp can run. Of those that wait here, the ones that are furthest behind then go on.
    // A `place` says how far a lane has come, and two compare as words do in a dictionary. It orders nothing.
    // Returns the lanes that go on from the same place.
    unsigned (*keep_step)(Host*, const unsigned long long* place, unsigned length);
    // PTX's barriers, which count whole warps. No `threads` means all live ones. Returns how many voted true.
    unsigned (*named_barrier)(Host*, unsigned number, unsigned threads, bool waits, bool vote);
    // Starts a copy that is carried out only by the wait that covers it. Bytes past `bytes_read` become zeros.
    // In a kernel that runs as plain loops it is carried out at once.
    void (*copy_async)(Host*, void* to, const void* from, unsigned bytes, unsigned bytes_read);
    // Makes a group of the thread's copies since its last commit.
    void (*commit_copies)(Host*);
    // Completes all of the thread's groups but the latest `groups_left`.
    void (*wait_for_copies)(Host*, unsigned groups_left);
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
    unsigned shared_bytes;   // of dynamic shared memory
};

}  // namespace cubepack::cpu

#endif
