// The part of the C library that device code has. Each declaration agrees with the system's own, which
// a kernel may include later.
#ifndef CUBEPACK_CPU_LIBC_H
#define CUBEPACK_CPU_LIBC_H

#include <stddef.h>

#include "cubepack/cpu/thread_state.h"

extern "C" {

void* memcpy(void*, const void*, size_t) noexcept;
void* memset(void*, int, size_t) noexcept;
void* malloc(size_t) noexcept;
void free(void*) noexcept;

// These two stand in for the C library's, within the kernel's library only.
inline int printf(const char* format, ...) {
    __builtin_va_list arguments;
    __builtin_va_start(arguments, format);
    int written = cubepack::cpu::host->services->print(format, arguments);
    __builtin_va_end(arguments);
    return written;
}

__attribute__((noreturn)) inline void __assert_fail(const char* expression, const char* file, unsigned line,
                                                    const char*) noexcept {
    cubepack::cpu::fail("%s:%u: assertion `%s` failed", file, line, expression);
}

}  // extern "C"

#include <assert.h>

[[noreturn]] inline void __trap() { cubepack::cpu::fail("__trap() was called"); }

#endif
