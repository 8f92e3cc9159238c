// What CUDA C++ has without any include, for a host compiler. No standard C++ header is used here:
// they are slow to compile and fill the global namespace. No name in these headers is a single capital,
// since kernels are often compiled with options such as -DT=float.
#ifndef CUBEPACK_CPU_BUILTINS_H
#define CUBEPACK_CPU_BUILTINS_H

#include "cubepack/cpu/qualifiers.h"
#include "cubepack/cpu/versions.h"
#include "cubepack/cpu/vector_types.h"
#include "cubepack/cpu/thread_state.h"
#include "cubepack/cpu/libc.h"
#include "cubepack/cpu/casts.h"
#include "cubepack/cpu/shared_memory.h"
#include "cubepack/cpu/barriers.h"
#include "cubepack/cpu/warp.h"
#include "cubepack/cpu/atomics.h"
#include "cubepack/cpu/memory_access.h"
#include "cubepack/cpu/standard_math.h"
#include "cubepack/cpu/extra_math.h"
#include "cubepack/cpu/float_intrinsics.h"
#include "cubepack/cpu/integer_intrinsics.h"
#include "cubepack/cpu/export.h"

#endif
