// Saving and resuming the registers of a call. A context is the stack pointer they were pushed at.
#pragma once

#include <stdint.h>
#include <ucontext.h>

extern "C" {
// Saves the caller's context in `*save` and resumes `target`.
__attribute__((visibility("hidden"))) void cubepack_switch_context(void** save, void* target);
// Calls `function(argument)` on this stack. Resuming `*save` meanwhile makes this call return early.
__attribute__((visibility("hidden"))) void cubepack_call_with_exit(void* argument, const void* function,
                                                                   void** save);
}

// For functions whose frames may be abandoned, which would leave AddressSanitizer's red zones behind.
// The hooks in sanitizer/ need none, since their launch clears the stacks.
#define CUBEPACK_MAY_NOT_RETURN __attribute__((no_sanitize_address))

namespace cubepack::cpu {

// A context that calls `function(argument)`, which must never return, below the 16-aligned `stack_top`.
void* make_context(char* stack_top, void (*function)(void*), void* argument);

// Of the code that a signal interrupted.
uintptr_t stack_pointer_in(const ucontext_t& interrupted);
// Makes the signal's handler return to `target`, and not to the code that it interrupted.
void resume_after_signal(ucontext_t& interrupted, void* target);

}  // namespace cubepack::cpu
