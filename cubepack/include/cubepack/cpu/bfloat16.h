// cuda_bf16.h for the CPU. Like the toolkit's, it brings __half with it.
#ifndef CUBEPACK_CPU_BFLOAT16_H
#define CUBEPACK_CPU_BFLOAT16_H

#include "cubepack/cpu/half.h"

CUBEPACK_FLOAT16(__nv_bfloat16, bfloat16, cubepack::cpu::NarrowFormat<8, 7, 0x7f80>)

using nv_bfloat16 = __nv_bfloat16;
using nv_bfloat162 = __nv_bfloat162;

#define CUDART_ZERO_BF16 __ushort_as_bfloat16(0x0000)
#define CUDART_ONE_BF16 __ushort_as_bfloat16(0x3f80)
#define CUDART_MAX_NORMAL_BF16 __ushort_as_bfloat16(0x7f7f)
#define CUDART_INF_BF16 __ushort_as_bfloat16(0x7f80)
#define CUDART_NAN_BF16 __ushort_as_bfloat16(0x7fff)

#endif
