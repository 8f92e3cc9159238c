// What comes before a raw module's own source.
#ifndef CUBEPACK_CPU_RAW_MODULE_H
#define CUBEPACK_CPU_RAW_MODULE_H

#include "cubepack/cpu/builtins.h"

// Nothing else has this visibility, so the symbol table shows which functions are kernels.
#undef __global__
#define __global__ __attribute__((visibility("protected")))

// The host may write these, whatever the kernels do.
#undef __constant__
#undef __managed__
#define __constant__ __attribute__((used))
#define __managed__ __attribute__((used))

#endif
