// The hooks that instrumented code calls.
#include <string.h>

#include "launch.h"
#include "undefined.h"

namespace cubepack::sanitizer {
namespace {

constexpr uint32_t polls_before_yielding = 64;

__attribute__((noinline)) void report(Launch& launch, const char* kind, const void* caller, Plane plane, size_t address,
                                      size_t size) {
    if (Problem* problem = launch.findings.add(kind, {launch.witness(caller, action_of(plane))}))
        problem->address = address, problem->size = size;
}

__attribute__((noinline)) Region* find_region(Launch& launch, size_t address, size_t size) {
    Region* region = launch.shadow.find(address);
    if (!region && launch.request.any_address) region = &launch.shadow.adopt(address);
    if (!region || region->holds(address, size)) return region;
    static Region unchecked{};  // for an access that spans two adopted regions
    return launch.request.any_address && region->space == GLOBAL ? &unchecked : nullptr;
}

bool is_in_gap(const Region& region, size_t address, size_t size) {
    return memchr(reinterpret_cast<const char*>(region.mask) + (address - region.start), 0, size);
}

// Returns the region, or null if there is no more to do.
template <Plane plane>
inline INLINE Region* access(Launch& launch, const void* pointer, size_t size, const void* caller, bool reads) {
    constexpr bool writes = plane == WRITES || plane == ATOMIC_WRITES;
    const size_t address = reinterpret_cast<size_t>(pointer);
    if (writes) launch.races.settle();
    Sites::Recent& place = launch.sites.at(caller, launch.thread->calls);
    if (!place.region || !place.region->holds(address, size))
        place.region = find_region(launch, address, size), place.size = 0;
    Region* region = place.region;
    if (region && region->space == PRIVATE) return nullptr;
    if (!region || (region->mask && is_in_gap(*region, address, size))) {
        report(launch, "out-of-bounds", caller, plane, address, size);
        launch.stopped = true;
        return nullptr;
    }
    const uint32_t site = place.site;
    if (writes) region->written = true;
    if (plane == READS) launch.thread->read_address = address, launch.thread->read_site = site;
    // An atomic read learns of the writer's past before it is compared with that.
    if (plane == ATOMIC_READS || (plane == ATOMIC_WRITES && reads))
        launch.order.acquire(address, region->space == SHARED);
    if (!launch.races.touch<plane>(*region, address, size, site) && reads && region->unwritten)
        report(launch, "uninitialized", caller, plane, address, size);
    if (launch.profiling)
        launch.profile.note(launch.order.thread() - launch.order.first_thread(), site, address, size,
                            region->space == SHARED, writes);
    return region;
}

__attribute__((noinline)) void any_read(const void* address, size_t size, const void* caller) {
    with_launch([&](Launch& launch) INLINE { access<READS>(launch, address, size, caller, true); });
}

__attribute__((noinline)) void any_write(const void* address, size_t size, const void* caller) {
    with_launch([&](Launch& launch) INLINE { access<WRITES>(launch, address, size, caller, false); });
}

// These two take the usual cases with no call, and so with few registers to save.
void read(const void* pointer, size_t size, const void* caller) {
    Launch* launch = running;
    const size_t address = reinterpret_cast<size_t>(pointer);
    if (!launch || address - launch->stacks.start < launch->stacks.size) return;
    Thread& thread = *launch->thread;
    Sites::Recent& place = launch->sites.slot(caller, thread.calls);
    if (!place.is(caller, thread.calls)) return any_read(pointer, size, caller);
    if (const size_t offset = address - place.start; offset >= place.size || offset + size > place.size) {
        const Region* region = place.region;
        if (!region || !region->holds(address, size)) return any_read(pointer, size, caller);
        if (region->space == PRIVATE) return;
        const Page* page = region->page_at(address);
        if (!page || region->mask || launch->request.profiles) return any_read(pointer, size, caller);
        const size_t page_start = address - address % Page::bytes;
        place.page = page, place.start = std::max(page_start, region->start);
        place.size = std::min(page_start + Page::bytes, region->start + region->size) - place.start;
    }
    thread.read_address = address, thread.read_site = place.site;
    if (!launch->races.touch_usual_read(*place.region, place.page, address, size, place.site))
        any_read(pointer, size, caller);
}

void write(const void* pointer, size_t size, const void* caller) {
    Launch* launch = running;
    if (launch && reinterpret_cast<size_t>(pointer) - launch->stacks.start >= launch->stacks.size)
        any_write(pointer, size, caller);
}

void atomic(const void* pointer, size_t size, const void* caller, Atomic kind) {
    const size_t address = reinterpret_cast<size_t>(pointer);
    if (running && kind != Atomic::swap) {
        Thread& thread = *running->thread;
        thread.polls = thread.polled_address == address ? thread.polls + 1 : 1;
        thread.polled_address = address;
        if (thread.polls % polls_before_yielding == 0) running->yield();
    }
    with_launch([&](Launch& launch) {
        Thread& thread = *launch.thread;
        if (kind == Atomic::comparison && thread.read_address == address)
            launch.findings.excuse_guess(thread.read_site);
        thread.read_address = 0;
        const bool is_read = kind == Atomic::load || kind == Atomic::comparison;
        const bool profiling = launch.profiling;
        launch.profiling &= kind != Atomic::comparison;
        if (kind == Atomic::exchange) {
            if (Region* region = launch.shadow.find(address)) launch.order.acquire(address, region->space == SHARED);
        }
        Region* region = is_read ? access<ATOMIC_READS>(launch, pointer, size, caller, true)
                                 : access<ATOMIC_WRITES>(launch, pointer, size, caller,
                                                         kind != Atomic::store && kind != Atomic::exchange);
        launch.profiling = profiling;
        if (region && !is_read) launch.order.release(address, region->space == SHARED);
        if (region && kind != Atomic::load && address % size) {
            report(launch, "misaligned", caller, ATOMIC_WRITES, address, size);
            launch.stopped = true;
        }
    });
}

// After a fence it raises a flag. With none it promises nothing, as in warp code that counts on lockstep.
void volatile_write(const void* address, size_t size, const void* caller) {
    if (running && running->order.has_fenced()) atomic(address, size, caller, Atomic::store);
    else write(address, size, caller);
}

void fence(bool whole_device) {
    with_launch([&](Launch& launch) { launch.order.pass_fence(whole_device); });
}

void enter_function(const void* caller) {
    with_launch([&](Launch& launch) INLINE {
        launch.thread->calls = launch.sites.at(caller, launch.thread->calls).site;
    });
}

void leave_function() {
    if (Launch* launch = running) launch->thread->calls = launch->sites.parent_of(launch->thread->calls);
}

void undefined(Undefined check, const void* description, size_t first, size_t second, const void* caller) {
    with_launch([&](Launch& launch) {
        Verdict verdict = judge(check, description, first, second);
        if (!verdict.kind) return;
        launch.stopped = verdict.fatal;
        if (Problem* problem = launch.findings.add(verdict.kind, {launch.witness(caller, "in")})) {
            problem->text = verdict.text;
            if (check == Undefined::alignment) problem->address = first, problem->size = 1;
        }
    });
}

std::string tuple_text(const long long* values, int count) {
    std::string text = "(";
    for (int k = 0; k < count; ++k) text += (k ? ", " : "") + std::to_string(values[k]);
    return text + (count == 1 ? ",)" : ")");
}

void bad_index(int binding, const char* shared_name, int rank, const long long* index, const long long* shape,
               const void* caller) {
    with_launch([&](Launch& launch) {
        launch.stopped = true;
        if (Problem* problem = launch.findings.add("out-of-bounds", {launch.witness(caller, "in")})) {
            problem->binding = binding;
            problem->text = "index " + tuple_text(index, rank) + " is out of bounds for " +
                            (binding < 0 ? shared_name : "{}") + " with shape " + tuple_text(shape, rank);
        }
    });
}

void refuse(const char* kind, const char* text, const void* caller) {
    with_launch([&](Launch& launch) {
        launch.stopped = true;
        if (Problem* problem = launch.findings.add(kind, {launch.witness(caller, "in")})) problem->text = text;
    });
}

void allocated(void* block, size_t size) {
    with_launch([&](Launch& launch) {
        launch.heap[block] = false;
        if (size && !launch.request.any_address)
            launch.shadow.add({reinterpret_cast<size_t>(block), size, 0, GLOBAL, false});
    });
}

bool keeps(void* block) {
    if (!running || !running->heap.count(block)) return false;
    return running->heap[block] = true;
}

void enter_thread(long long block, unsigned rank) {
    with_launch([&](Launch& launch) {
        launch.races.settle();
        if (launch.profiling && rank % warp_size == 0) launch.profile.close_requests();
        launch.order.start_thread(block, rank);
    });
}

void leave_early() {
    if (running) running->thread->returned = true;
}

void name_barrier(int number) {
    if (running) running->thread->barrier_number = number;
}

void declare_shared(const char* name, const void* pointer, size_t size, size_t item_size) {
    with_launch([&](Launch& launch) {
        const size_t start = reinterpret_cast<size_t>(pointer);
        if (!size || launch.shadow.find(start)) return;
        launch.shadow.add({start, size, 0, SHARED, true});
        launch.outcome.shared_arrays.push_back({name, start, size, item_size});
    });
}

}  // namespace

const Hooks hooks = {read,      write,     volatile_write, atomic,       fence,       enter_function, leave_function,
                     undefined, allocated, keeps,          enter_thread, leave_early, name_barrier,   declare_shared,
                     bad_index, refuse};

}  // namespace cubepack::sanitizer
