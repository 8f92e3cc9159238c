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

// Says what a poll of `word` waits for, to follow "waits for".
using Describer = void (*)(const unsigned* word, char* text, unsigned room);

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
    // Names the thread's copies so far. Any thread of its block may complete them, for the mbarrier that tracks them.
    unsigned long long (*mark_copies)(Host*);
    void (*complete_copies)(Host*, unsigned long long mark, const void* mbarrier);
    // For a wait that has just failed. Returns once `*word` changes, or else when no other thread has anything to do.
    // If waits go on failing and `Host::progress` stands still, it ends the launch with what `describe` says of them.
    void (*poll)(Host*, const unsigned* word, Describer describe);
    // The two halves of a cluster's barrier. Threads that have returned are not waited for.
    void (*arrive_in_cluster)(Host*);
    void (*wait_for_cluster)(Host*);
    // As `dynamic_shared`, for the block of this rank in the cluster.
    unsigned char* (*cluster_shared)(Host*, unsigned rank);
    // That block's own, which lives until the whole cluster has ended.
    Host* (*cluster_host)(Host*, unsigned rank);
    // A barrier for all the threads of a cooperative launch.
    void (*sync_grid)(Host*);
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
    unsigned cluster[3];     // in blocks; zeros if the launch has none
    unsigned progress;       // the kernel adds 1 whenever it changes what a poll may be waiting for
    unsigned* grid_workspace;  // a few zeroed words that all blocks share; null unless the launch is cooperative
    void* block_state;         // the kernel's own; null when a launch starts
};

}  // namespace cubepack::cpu

#endif
