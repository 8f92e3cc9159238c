// Checked mode: the first access out of bounds, kept for the host to read after the launch.
#ifndef CUBEPACK_FAULT_H
#define CUBEPACK_FAULT_H
#include "cubepack/checked_shared.h"

// backends/faults.py has the same fields.
struct cubepack_Fault {
    u64 happened;
    i64 binding, rank, line, block[3], thread[3], index[64], shape[64];
    char shared_name[128], file[128];
};

extern "C" {
CUBEPACK_EXPORTED __device__ cubepack_Fault cubepack_fault;
}

namespace cubepack {

// Without its folders, which cached code may have outlived.
__device__ __noinline__ inline void copy_last_name(const char* path, char (&copy)[128]) {
    int length = 0;
    for (; *path; ++path) {
        if (*path == '/') length = 0;
        else if (length < 127) copy[length++] = *path;
    }
    copy[length] = 0;
}

template <int Rank>
__device__ void report_fault(int binding, const i64* index, const i64* shape, Line line, const char* shared_name) {
#ifdef CUBEPACK_SANITIZED
    cubepack_bad_index(binding, shared_name, Rank, index, shape);  // which ends the launch
    __builtin_unreachable();
#endif
    cubepack_Fault& fault = cubepack_fault;
    if (atomicCAS(&fault.happened, 0ull, 1ull) != 0) return;
    fault.binding = binding, fault.rank = Rank, fault.line = line.number;
    fault.block[0] = blockIdx.x, fault.block[1] = blockIdx.y, fault.block[2] = blockIdx.z;
    fault.thread[0] = threadIdx.x, fault.thread[1] = threadIdx.y, fault.thread[2] = threadIdx.z;
    for (int d = 0; d < Rank; ++d) fault.index[d] = index[d], fault.shape[d] = shape[d];
    copy_last_name(shared_name, fault.shared_name);
    copy_last_name(line.file, fault.file);
}

}  // namespace cubepack

#endif
