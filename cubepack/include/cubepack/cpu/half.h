// cuda_fp16.h for the CPU.
#ifndef CUBEPACK_CPU_HALF_H
#define CUBEPACK_CPU_HALF_H

#include "cubepack/cpu/float16_common.h"

CUBEPACK_FLOAT16(__half, half, cubepack::cpu::NarrowFormat<5, 10, 0x7c00>)

using half = __half;
using half2 = __half2;
using __nv_half = __half;
using __nv_half2 = __half2;

#define CUDART_ZERO_FP16 __ushort_as_half(0x0000)
#define CUDART_ONE_FP16 __ushort_as_half(0x3c00)
#define CUDART_MAX_NORMAL_FP16 __ushort_as_half(0x7bff)
#define CUDART_INF_FP16 __ushort_as_half(0x7c00)
#define CUDART_NAN_FP16 __ushort_as_half(0x7fff)

#endif
