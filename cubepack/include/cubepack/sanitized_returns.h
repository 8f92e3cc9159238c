// Goes ahead of the user's code under the sanitizer, and makes each `return` announce itself, however it is spelled.
// A barrier does not wait for a thread that returns, but one that only goes around it is a mistake.
#ifndef CUBEPACK_SANITIZED_RETURNS_H
#define CUBEPACK_SANITIZED_RETURNS_H

// In optimized PTX, the marks in a template library would undo its inlining. There any thread may have returned.
#if defined(CUBEPACK_CPU) || defined(__CUDACC_DEBUG__)
#define return if (__builtin_is_constant_evaluated() ? void() : ::cubepack_note_return(), false) {} else return
#endif

#endif
