// Goes ahead of the user's code under the sanitizer, and makes each `return` announce itself, however it is spelled.
// A barrier does not wait for a thread that returns, but one that only goes around it is a mistake.
#ifndef CUBEPACK_SANITIZED_RETURNS_H
#define CUBEPACK_SANITIZED_RETURNS_H

#define return if (__builtin_is_constant_evaluated() ? void() : ::cubepack_note_return(), false) {} else return

#endif
