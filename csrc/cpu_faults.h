// Turns a hardware fault inside a kernel into a failed launch. Any other signal goes to its earlier handler.
#pragma once

namespace cubepack::cpu {

struct Runner;

struct ThreadState {
    Runner* in_kernel;  // whose kernel a fault on this thread belongs to
    bool ready;         // it has a stack for signals, and is not paused inside a block
    bool paused;
};

// Initial-exec, since the other models cost every launch a call, and may allocate inside a signal handler.
extern __thread ThreadState thread_state __attribute__((tls_model("initial-exec")));

// Puts our handlers in front, if another has been installed since the last call. One caller at a time.
void catch_faults();

// Lets this thread handle a fault with its own stack used up, and sets `ready`.
void prepare_thread();

// What went wrong, to follow "the kernel".
struct Fault {
    const char* cause = nullptr;
    const void* address;  // of the access, if `has_address`
    bool has_address;
};

}  // namespace cubepack::cpu
