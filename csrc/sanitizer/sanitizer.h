// Runs an instrumented kernel one block at a time, and says what was wrong with it.
#pragma once

#include <string>
#include <vector>

#include "../cpu_runtime.h"

namespace cubepack::sanitizer {

enum Space { PRIVATE, GLOBAL, SHARED };  // private memory is a thread's own, a constant or the runtime's

// Memory that the kernel may touch. No two overlap.
struct Extent {
    size_t start, size;
    size_t mask;  // 0, or the address of a byte for each of these, which is 0 in the gaps of a strided view
    int space;
    bool unwritten;  // it may not be read before it is written
    bool per_thread;  // it is thread-local, so each block of a gang has its own
    bool read_only;
};

// What a launch has done to global memory. A span is a start and a stop, each a size_t, and they come in order.
struct Footprint {
    std::string name;  // the kernel's
    std::string touched, written;  // packed spans, since a strided array makes millions
};

struct Request {
    std::vector<Extent> extents;
    size_t hooks, thread_index;  // the addresses of the library's `cubepack_hooks` and, or else 0, `threadIdx`
    size_t thread_origin;        // of the function that finds its thread-local storage, or 0
    size_t dynamic_shared, shared_stride;  // the first block's of a gang, and how much further each next one's is
    size_t shadow_limit;  // in bytes
    bool any_address;     // memory outside the extents is allowed
    bool any_exit;        // no `return` announces itself, so any thread may have taken one
    bool profiles;
    Footprint previous;  // of the launch ahead, if this one may start before it ends
};

struct Party {
    uint32_t thread;  // linear, in the grid
    std::string action;
    std::vector<size_t> calls;  // return addresses, the innermost first
};

struct Problem {
    std::string kind, text;
    size_t address = 0, size = 0;    // of the access, if it has a size
    int binding = -1;                // of the tensor that `text` is about
    bool needs_other_lines = false;  // it is no problem if both parties are copies of one line
    std::vector<Party> parties;
    // For a thread that never came to a wait: the calls of each `return` that it took, any of which may excuse it.
    std::vector<std::vector<size_t>> returns;
};

// Totals over the requests that warps made from one place.
struct Traffic {
    std::vector<size_t> calls;
    bool shared, store;
    uint64_t requests, sectors, fewest_sectors;
    double conflict_ways;
};

struct SharedArray {
    std::string name;
    size_t start, size, item_size;
};

struct Outcome {
    std::string failure;  // why the launch ended early, if no problem says
    bool cut_short = false;  // some threads did not run to their end
    bool too_large = false;
    std::vector<Problem> problems;
    std::vector<Traffic> traffic;
    std::vector<SharedArray> shared_arrays;  // those of `shared=`
    std::vector<long long> thread_shifts;    // from the per-thread extents to those of a gang's other blocks
    std::vector<size_t> written;             // the starts of such extents
    Footprint footprint;
};

// Returns false if `interrupted` stopped it. A job that `uses_fibers` is one exported by thread.
bool run(const CpuJob& job, const Request& request, int (*interrupted)(), Outcome& outcome);

}  // namespace cubepack::sanitizer
