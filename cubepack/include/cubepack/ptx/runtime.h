// What translated PTX calls, but for the work that needs a backlog, which wgmma.h adds.
// The translation defines CUBEPACK_PTX_CHECKED first.
#ifndef CUBEPACK_PTX_RUNTIME_H
#define CUBEPACK_PTX_RUNTIME_H

#include "cubepack/ptx/clusters.h"
#include "cubepack/ptx/copies.h"
#include "cubepack/ptx/floats.h"
#include "cubepack/ptx/integers.h"
#include "cubepack/ptx/matrices.h"
#include "cubepack/ptx/memory.h"
#include "cubepack/ptx/system.h"
#include "cubepack/ptx/threads.h"
#include "cubepack/ptx/warps.h"

#endif
