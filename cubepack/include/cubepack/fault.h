// Checked mode: the first access out of bounds, kept for the host to read after the launch.
#ifndef CUBEPACK_FAULT_H
#define CUBEPACK_FAULT_H
#include "cubepack/types.h"

struct cubepack_Fault {
    u64 happened;
    i64 binding, rank, index[64], shape[64];
};

extern "C" {
CUBEPACK_EXPORTED __device__ cubepack_Fault cubepack_fault;
}

namespace cubepack {

template <int Rank> __device__ void report_fault(int binding, const i64* index, const i64* shape) {
    if (atomicCAS(&cubepack_fault.happened, 0ull, 1ull) != 0) return;
    cubepack_fault.binding = binding;
    cubepack_fault.rank = Rank;
    for (int d = 0; d < Rank; ++d) {
        cubepack_fault.index[d] = index[d];
        cubepack_fault.shape[d] = shape[d];
    }
}

}  // namespace cubepack

#endif
