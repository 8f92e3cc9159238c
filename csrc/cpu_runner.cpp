#include "cpu_runner.h"

#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <memory>
#include <new>
#include <utility>

#include "cpu_gang.h"
#include "fibers.h"

extern "C" void* __tls_get_addr(const size_t* module_and_offset);

namespace cubepack::cpu {
namespace {

struct alignas(1024) DynamicShared {
    unsigned char bytes[max_dynamic_shared_bytes];
};

constexpr int shared_poison = 0xff;  // as in checked_shared.h

thread_local std::unique_ptr<DynamicShared> dynamic_shared_of_thread;

CUBEPACK_MAY_NOT_RETURN unsigned char* dynamic_shared(Host* host) {
    unsigned char* bytes = own_dynamic_shared();
    if (!bytes) fail(host, nullptr, nullptr, "out of memory for dynamic shared memory");
    return bytes;
}

CUBEPACK_MAY_NOT_RETURN unsigned char* cluster_shared(Host* host, unsigned rank) {
    Runner& runner = *static_cast<Runner*>(cluster_host(host, rank));
    return runner.gang ? runner.gang->shared_of(runner) : dynamic_shared(host);
}

// A kernel's `__shared__` variables are its library's thread-local storage.
int find_static_shared(dl_phdr_info* library, size_t, void* argument) {
    Runner& runner = *static_cast<Runner*>(argument);
    uintptr_t entry = reinterpret_cast<uintptr_t>(runner.entry) - library->dlpi_addr;
    bool holds_entry = false;
    for (int i = 0; i < library->dlpi_phnum; ++i) {
        const auto& segment = library->dlpi_phdr[i];
        if (segment.p_type == PT_LOAD) holds_entry |= entry - segment.p_vaddr < segment.p_memsz;
        if (segment.p_type == PT_TLS) runner.static_shared_bytes = segment.p_memsz;
    }
    // `dlpi_tls_data` stays null for as long as the thread reaches its storage only through descriptors.
    const size_t start[] = {library->dlpi_tls_modid, 0};
    runner.static_shared = holds_entry && library->dlpi_tls_modid ? __tls_get_addr(start) : nullptr;
    return holds_entry;
}

bool lies_in(const void* pointer, const void* base, size_t bytes) {
    return base && reinterpret_cast<uintptr_t>(pointer) - reinterpret_cast<uintptr_t>(base) < bytes;
}

bool is_shared(Host* host, const void* pointer) {
    Runner& runner = *static_cast<Runner*>(host);
    if (!runner.static_shared_known) dl_iterate_phdr(find_static_shared, &runner);
    runner.static_shared_known = true;
    return lies_in(pointer, runner.static_shared, runner.static_shared_bytes) ||
           lies_in(pointer, dynamic_shared_of_thread.get(), sizeof(DynamicShared));
}

// Flushing here keeps it off the path of launches that print nothing.
CUBEPACK_MAY_NOT_RETURN int print(const char* format, va_list arguments) {
    // A rehearsal, so that a bad pointer faults before stdout is locked.
    va_list copy;
    va_copy(copy, arguments);
    int length = vsnprintf(nullptr, 0, format, copy);
    va_end(copy);
    if (length < 0) return length;
    int written = vprintf(format, arguments);
    fflush(stdout);
    return written;
}

void append_index(Runner& runner, const char* label, const unsigned* index) {
    size_t used = strlen(runner.message);
    snprintf(runner.message + used, sizeof runner.message - used, "%s (%u, %u, %u)", label, index[0],
             index[1], index[2]);
}

}  // namespace

unsigned char* own_dynamic_shared() {
    if (!dynamic_shared_of_thread) dynamic_shared_of_thread.reset(new (std::nothrow) DynamicShared);
    return dynamic_shared_of_thread ? dynamic_shared_of_thread->bytes : nullptr;
}

CUBEPACK_MAY_NOT_RETURN void Runner::abandon() {
    failed = true;
    void* abandoned;
    cubepack_switch_context(&abandoned, exit_context);
}

bool Runner::run_poisoned(long long first, long long last, const CpuJob& job) {
    const CpuSharedVariables& variables = *job.poisoned;
    char* origin = variables.origin();
    for (long long index = first; index < last; ++index) {
        for (size_t k = 0; k < variables.count; ++k)
            memset(origin + variables.spans[2 * k], shared_poison, variables.spans[2 * k + 1]);
        if (job.shared_bytes && own_dynamic_shared())
            memset(dynamic_shared_of_thread->bytes, shared_poison, job.shared_bytes);
        if (!run(index, index + 1)) return false;
    }
    return true;
}

bool Runner::may_go_on() {
    const ThreadState state = std::exchange(thread_state, {nullptr, false, true});
    const bool go_on = supervisor->may_go_on(*this);
    thread_state = state;
    return go_on;
}

CUBEPACK_MAY_NOT_RETURN void Runner::check_in() {
    if (may_go_on()) return;
    message[0] = 0;
    abandon();
}

const char* Runner::failure() {
    if (!fault.cause) return message;
    const char* format = fault.has_address ? "the kernel %s, %#zx" : "the kernel %s";
    snprintf(message, sizeof message, format, fault.cause, reinterpret_cast<size_t>(fault.address));
    if (scheduler) {
        append_index(*this, ", in block", running_block(*scheduler));
        append_index(*this, ", thread", running_thread(*scheduler));
    }
    return message;
}

CUBEPACK_MAY_NOT_RETURN void fail(Host* host, const unsigned* block_index, const unsigned* thread_index,
                                  const char* format, ...) {
    constexpr size_t room_for_indices = 96;
    Runner& runner = *static_cast<Runner*>(host);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(runner.message, sizeof runner.message - room_for_indices, format, arguments);
    va_end(arguments);
    if (block_index) append_index(runner, ", in block", block_index);
    if (thread_index) append_index(runner, ", thread", thread_index);
    runner.abandon();
}

const Services runtime_services = {
    run_block_as_fibers, block_barrier, warp_barrier, active_mask, dynamic_shared, is_shared, print, fail,
    yield, keep_step, named_barrier, copy_async, commit_copies, wait_for_copies, mark_copies, complete_copies,
    poll, arrive_in_cluster, wait_for_cluster, cluster_shared, cluster_host, sync_grid,
};

}  // namespace cubepack::cpu
