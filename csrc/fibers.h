// Runs the threads of one block as fibers on the current thread, switching only where they wait.
#pragma once

#include "../cubepack/include/cubepack/cpu/abi.h"
#include "cpu_stacks.h"

namespace cubepack::cpu {

// Whether this thread has, or can get, stacks for a block.
bool reserve_fibers(unsigned threads_per_block, Stacks::Need need);

class Scheduler;

// The three indices of each.
const unsigned* running_block(const Scheduler& scheduler);
const unsigned* running_thread(const Scheduler& scheduler);

// The addresses between which the stacks of a block lie, once they are reserved.
void find_fiber_stacks(unsigned threads_per_block, const char** start, const char** stop);

// As `active_mask`, for a caller that stands between the kernel and this.
unsigned active_mask_at(Host* host, void* call_site);

// The Services of the same names.
void run_block_as_fibers(Host* host, ThreadMain thread_main, const unsigned* block_index);
void block_barrier(Host* host);
void warp_barrier(Host* host, unsigned mask, Resolver resolver, void* record);
unsigned active_mask(Host* host);
void yield(Host* host);
unsigned keep_step(Host* host, const unsigned long long* place, unsigned length);
unsigned named_barrier(Host* host, unsigned number, unsigned threads, bool waits, bool vote);
void copy_async(Host* host, void* to, const void* from, unsigned bytes, unsigned bytes_read);
void commit_copies(Host* host);
void wait_for_copies(Host* host, unsigned groups_left);
unsigned long long mark_copies(Host* host);
void complete_copies(Host* host, unsigned long long mark, const void* mbarrier);
void poll(Host* host, const unsigned* word, Describer describe);
void arrive_in_cluster(Host* host);
void wait_for_cluster(Host* host);
void sync_grid(Host* host);

// The part of `sync_grid` that one thread does for its block, between two of that block's barriers. The others return
// false at once.
bool meet_other_blocks(Host* host);
// That is over, and the next can be chosen.
void leave_grid_barrier(Host* host);

}  // namespace cubepack::cpu
