// A GPU saturates a cast from a float that its integer cannot hold. x86 does not, and g++ cannot be asked to, so
// compiler.py has such a cast call this function, which ends the launch unless the two would agree.
#ifndef CUBEPACK_CPU_CASTS_H
#define CUBEPACK_CPU_CASTS_H

#include "cubepack/cpu/thread_state.h"

#if defined(__x86_64__) && !defined(CUBEPACK_SANITIZED)
namespace cubepack::cpu {

// As g++ and clang++ describe a cast.
struct CastType {
    unsigned short kind;
    unsigned short detail;  // a float's bits; twice the logarithm of an integer's, plus 1 if it is signed
};

struct Cast {
    const char* file;
    unsigned line, column;
    const CastType *from, *to;
};

[[gnu::used, gnu::cold]] static void judge_cast(void* cast, void* value) asm("__ubsan_handle_float_cast_overflow");

static void judge_cast(void* described, void* bits) {
    const Cast& cast = *static_cast<const Cast*>(described);
    const unsigned width = 1u << (cast.to->detail >> 1);
    const bool is_signed = cast.to->detail & 1, is_single = cast.from->detail == 32;
    if (!host || width > 64 || (!is_single && cast.from->detail != 64)) return;
    float single;
    double value;
    __builtin_memcpy(&single, &bits, sizeof single), __builtin_memcpy(&value, &bits, sizeof value);
    if (is_single) value = single;
    // Both go through 32 bits to a narrower type, and both give the lowest integer for what is below it.
    const bool agree = value != value ? width < 32 || (is_signed && (width == 64 || !is_single))
                       : is_signed    ? value < 0x1p31
                                      : value >= 0 && value < 0x1p31;
    if (agree) return;
    // It names no thread, or every kernel would have to keep its indices in memory.
    host->services->fail(host, nullptr, nullptr,
                         "%s:%u: %g does not fit %c%u. A GPU saturates such a cast, and the host's compiler does not: "
                         "clamp the float first, use __float2int_rz or its like, or set CUBEPACK_PTX=1",
                         cast.file, cast.line, value, is_signed ? 'i' : 'u', width);
}

}  // namespace cubepack::cpu
#endif

#endif
