// What an instrumented kernel tells the sanitizer. `caller` is the return address into the kernel's code.
#ifndef CUBEPACK_CPU_SANITIZER_ABI_H
#define CUBEPACK_CPU_SANITIZER_ABI_H

#include <stddef.h>

namespace cubepack::sanitizer {

// Every atomicCAS is announced as a comparison, and then as a swap if it will succeed.
enum class Atomic { load, store, exchange, update, comparison, swap, volatile_load };

// The checks of -fsanitize=undefined that are turned on.
enum class Undefined { alignment, subscript, shift, division, float_cast };

// What a thread does to an mbarrier. `flip` follows whatever has completed a phase, and `pass` is a wait that succeeds.
enum class Mbarrier { initialize, touch, arrive, flip, pass };

// Work that goes on behind its thread's back. The operations of one kind and stream complete in order.
struct AsyncWork {
    enum Kind {
        bulk_load,     // any bulk or tensor copy that completes on an mbarrier
        store_source,  // the reads of one that completes in a group
        store_target,  // its writes
        wgmma,
        remote_store,  // st.async or red.async
        tracked_copy,  // the sanitizer's own, for a cp.async that an mbarrier tracks
    };
    enum Use { reads, writes, reduces };

    Kind kind;
    unsigned block;  // the rank in the cluster of the one that started it
    size_t stream;   // any number, such as a thread's, a warpgroup's or an mbarrier's address
    unsigned number; // in its stream, from 1
};

// Accesses are announced before they happen. No call returns if the access must not.
struct Hooks {
    void (*read)(const void* address, size_t size, const void* caller);
    void (*write)(const void* address, size_t size, const void* caller);
    void (*volatile_write)(const void* address, size_t size, const void* caller);
    void (*atomic)(const void* address, size_t size, const void* caller, Atomic);
    void (*fence)(bool whole_device);
    void (*enter_function)(const void* caller);
    void (*leave_function)();
    void (*undefined)(Undefined, const void* description, size_t first, size_t second, const void* caller);
    void (*allocated)(void* address, size_t size);
    bool (*keeps)(void* freed);  // until the launch ends, so that no other thread is given the same bytes
    void (*enter_thread)(long long block, unsigned thread);
    void (*leave_early)(const void* caller);  // at a `return` of the user's
    void (*name_barrier)(int number);
    void (*declare_shared)(const char* name, const void* start, size_t size, size_t item_size);
    void (*bad_index)(int binding, const char* shared_name, int rank, const long long* index, const long long* shape,
                      const void* caller);
    void (*refuse)(const char* kind, const char* text, const void* caller);  // a finding that ends the launch
    // The thread uses the value that its last atomic read. Only now does it learn what the writers had done.
    void (*observe)(const void* address, size_t size);
    void (*mbarrier)(const void* address, Mbarrier, const void* caller);
    // Announced when the work starts, by the thread that starts it. The bytes are the work's until it is done.
    void (*async_access)(const AsyncWork&, const void* address, size_t size, AsyncWork::Use, const void* caller);
    // The running thread has waited for it. Or, with an mbarrier, whoever passes that one's open phase will have.
    void (*async_done)(const AsyncWork&, const void* mbarrier);
    void (*proxy_fence)();
    // A race that the code itself has found, as on registers. `earlier` is a caller in the same function.
    void (*report_race)(const char* text, const void* earlier, const void* caller);
    void (*leave_kernel)(const void* caller);
    // A read of one part of a struct that is being copied. It may be padding, which nothing need have written.
    void (*read_part)(const void* address, size_t size, const void* caller);
    void (*await_previous_launch)();
};

}  // namespace cubepack::sanitizer

// What the headers call in an instrumented build. sanitizer_hooks.h defines these.
extern "C" {
void cubepack_fence(bool whole_device);
void cubepack_enter_thread(long long block, unsigned thread);
void cubepack_refuse(const char* kind, const char* text);
// Returns true. It is `const` so that the compiler drops the call if the atomic's `value` goes unused.
[[gnu::const]] bool cubepack_observe(const void* address, size_t size, unsigned long long value);
void cubepack_note_return();
void cubepack_await_previous_launch();
void cubepack_name_barrier(int number);
void cubepack_declare_shared(const char* name, const void* start, size_t size, size_t item_size);
void cubepack_bad_index(int binding, const char* shared_name, int rank, const long long* index, const long long* shape);
}

#endif
