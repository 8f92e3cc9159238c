// The hooks that instrumented code calls, and the events that they make for the checkers.
#include <algorithm>
#include <utility>

#include "launch.h"
#include "undefined.h"

namespace cubepack::sanitizer {
namespace {

constexpr uint32_t atomics_before_yielding = 64;
// A thread that reads one address this often, with no volatile write of its own, is waiting for it to change.
constexpr uint32_t reads_that_make_a_poll = 8;
constexpr size_t most_polled_addresses = 256;
constexpr uint32_t turns_before_a_flag = 64;  // that the other threads get, to show that they poll

__attribute__((noinline)) void any_read(const void* address, size_t size, const void* caller) {
    with_launch([&](Launch& launch) INLINE {
        if (const Event event = launch.announce<READS>(address, size, caller, true); event.size)
            launch.thread->read_address = event.address, launch.thread->read_site = event.site;
    });
}

__attribute__((noinline)) void any_write(const void* address, size_t size, const void* caller) {
    with_launch([&](Launch& launch) INLINE { launch.announce<WRITES>(address, size, caller, false); });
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
        if (region->space == GLOBAL && launch->previous.is_running()) return any_read(pointer, size, caller);
        const size_t page_start = address - address % Page::bytes;
        place.page = page, place.start = std::max(page_start, region->start);
        place.size = std::min(page_start + Page::bytes, region->start + region->size) - place.start;
    }
    thread.read_address = address, thread.read_site = place.site;
    if (!launch->races.see_usual_read(*place.region, place.page, address, size, place.site))
        any_read(pointer, size, caller);
}

void write(const void* pointer, size_t size, const void* caller) {
    Launch* launch = running;
    if (launch && reinterpret_cast<size_t>(pointer) - launch->stacks.start >= launch->stacks.size)
        any_write(pointer, size, caller);
}

Space space_of(const void* pointer) {
    const Region* region = running ? running->shadow.find(reinterpret_cast<size_t>(pointer)) : nullptr;
    return region ? Space(region->space) : running ? GLOBAL : PRIVATE;
}

// Lanes take turns at volatile shared memory, so that code that counts on lockstep computes what it means to. After a
// fence they do not, since a read that does not wait for its flag shows only by coming too early.
bool takes_turns(const void* pointer) { return space_of(pointer) == SHARED && !running->order.has_fenced(); }

void observe(const void* pointer, size_t) {
    with_launch([&](Launch& launch) {
        const Event& last = launch.thread->last_atomic;
        const size_t address = reinterpret_cast<size_t>(pointer);
        launch.order.acquire(address, space_of(pointer) == SHARED);
        if (last.size && last.address == address) launch.races.observe(last);
    });
}

void count_poll(Launch& launch, const Event& read) {
    std::map<size_t, Polls>& all = launch.thread->polls;
    if (all.size() > most_polled_addresses) all.clear();
    Polls& polls = all.try_emplace(read.address, Polls{read.site, 0}).first->second;
    if (++polls.count < reads_that_make_a_poll) return;
    // The compiler may have given a loop's first test a site of its own.
    launch.findings.excuse_read(polls.first_site), launch.findings.excuse_read(read.site);
}

void atomic(const void* pointer, size_t size, const void* caller, Atomic kind) {
    if (!running) return;
    const size_t address = reinterpret_cast<size_t>(pointer);
    const bool is_volatile = kind == Atomic::volatile_load;
    const bool is_load = is_volatile || kind == Atomic::load;
    const bool may_be_spinning = kind != Atomic::swap && ++running->thread->atomic_count % atomics_before_yielding == 0;
    if (may_be_spinning || (is_volatile && takes_turns(pointer))) running->yield();
    with_launch([&](Launch& launch) {
        Thread& thread = *launch.thread;
        if (kind == Atomic::comparison && address && thread.read_address == address)
            launch.findings.excuse_read(thread.read_site);
        thread.read_address = 0;
        // Its value is always used. It learns of the writer's past before it is compared with that.
        if (is_volatile) launch.order.acquire(address, space_of(pointer) == SHARED);
        const bool profiling = std::exchange(launch.profiling, launch.profiling && kind != Atomic::comparison);
        const bool uses_value = kind != Atomic::store && kind != Atomic::exchange;
        const Event event = is_load || kind == Atomic::comparison
                                ? launch.announce<ATOMIC_READS>(pointer, size, caller, true)
                                : launch.announce<ATOMIC_WRITES>(pointer, size, caller, uses_value);
        thread.last_atomic = event;
        launch.profiling = profiling;
        if (!event.size) return;
        if (event.writes()) launch.order.release(address, event.region->space == SHARED);
        if (kind == Atomic::swap) launch.races.forget_tries(event);
        if (is_volatile) launch.races.observe(event), launch.races.mark_volatile(event), count_poll(launch, event);
        if (!is_load && address % size) {
            Event misaligned = event;
            misaligned.plane = ATOMIC_WRITES;
            launch.findings.add_access("misaligned", misaligned);
            launch.stopped = true;
        }
    });
}

// The first flag from each place is raised late. A thread that truly waits for it then shows as much, by polling.
void raise_flag(const void* address, size_t size, const void* caller) {
    bool is_first = false;
    with_launch([&](Launch& launch) {
        is_first = launch.delayed_flags.insert(launch.sites.at(caller, launch.thread->calls).site).second;
    });
    for (uint32_t turn = 0; is_first && turn < turns_before_a_flag; ++turn) running->yield();
    atomic(address, size, caller, Atomic::store);
    with_launch([](Launch& launch) {
        if (launch.thread->last_atomic.size) launch.races.expect_polling(launch.thread->last_atomic);
    });
}

// After a fence it raises a flag. With none it promises nothing, as in warp code that counts on lockstep.
void volatile_write(const void* address, size_t size, const void* caller) {
    if (space_of(address) == PRIVATE) return write(address, size, caller);
    // The other lanes may have yet to read what this overwrites.
    if (takes_turns(address) && !running->thread->polls.empty()) running->yield();
    running->thread->polls.clear();
    if (running->order.has_fenced()) raise_flag(address, size, caller);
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
        launch.thread->polls.clear();
    });
}

void leave_early(const void* caller) {
    with_launch([&](Launch& launch) {
        std::vector<uint32_t>& returns = launch.thread->returns;
        const uint32_t site = launch.sites.at(caller, launch.thread->calls).site;
        const auto place = std::lower_bound(returns.begin(), returns.end(), site);
        if (place == returns.end() || *place != site) returns.insert(place, site);
    });
}

void leave_kernel(const void* caller) {
    with_launch([&](Launch& launch) { launch.block->exit = launch.witness(caller, "exit"); });
}

void read_part(const void* address, size_t size, const void* caller) {
    with_launch([&](Launch& launch) { launch.announce<READS>(address, size, caller, false); });
}

void report_race(const char* text, const void* earlier, const void* caller) {
    with_launch([&](Launch& launch) {
        const Witness first = launch.witness(earlier, "wgmma"), second = launch.witness(caller, "use");
        if (Problem* problem = launch.findings.add("race", {first, second})) problem->text = text;
    });
}

void await_previous_launch() {
    with_launch([](Launch& launch) {
        launch.thread->has_awaited = true;
        if (launch.previous.is_running()) launch.previous.await();
    });
}

void name_barrier(int number) {
    if (running) running->thread->barrier_number = number;
}

void declare_shared(const char* name, const void* pointer, size_t size, size_t item_size) {
    with_launch([&](Launch& launch) {
        const size_t start = reinterpret_cast<size_t>(pointer);
        if (!size || launch.shadow.find(start)) return;
        launch.shadow.add({start, size, 0, SHARED, true}, launch.member());
        launch.outcome.shared_arrays.push_back({name, start, size, item_size});
    });
}

}  // namespace

const Hooks hooks = {read, write, volatile_write, atomic, fence, enter_function, leave_function, undefined, allocated,
                     keeps, enter_thread, leave_early, name_barrier, declare_shared, bad_index, refuse, observe,
                     mbarrier, async_access, async_done, proxy_fence, report_race, leave_kernel, read_part,
                     await_previous_launch};

}  // namespace cubepack::sanitizer
