// Runs the threads of one block as fibers on the current thread, switching only where they wait.
#pragma once

#include "../cubepack/include/cubepack/cpu/abi.h"

namespace cubepack::cpu {

// Whether this thread has, or can get, stacks for a block. See Stacks::reserve for `optional`.
bool reserve_fibers(unsigned threads_per_block, bool optional);

class Scheduler;

// The three indices of each.
const unsigned* running_block(const Scheduler& scheduler);
const unsigned* running_thread(const Scheduler& scheduler);

// The addresses between which the stacks of a block lie, once they are reserved.
void find_fiber_stacks(unsigned threads_per_block, const char** start, const char** stop);
// Lets the block's other threads run before this one goes on. The caller must save and restore threadIdx.
void yield_fiber(Host* host);

// As `active_mask`, for a caller that stands between the kernel and this.
unsigned active_mask_at(Host* host, void* call_site);

// The Services of the same names.
void run_block_as_fibers(Host* host, ThreadMain thread_main, const unsigned* block_index);
void block_barrier(Host* host);
void warp_barrier(Host* host, unsigned mask, Resolver resolver, void* record);
unsigned active_mask(Host* host);

}  // namespace cubepack::cpu
