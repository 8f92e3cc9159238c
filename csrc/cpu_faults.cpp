#include "cpu_faults.h"

#include <signal.h>
#include <stdint.h>

#include <memory>
#include <new>
#include <utility>

#include "cpu_runner.h"

namespace cubepack::cpu {

__thread ThreadState thread_state;

namespace {

constexpr size_t signal_stack_bytes = 256 * 1024;  // other handlers run on it too
constexpr uintptr_t stack_probe_reach = 64 * 1024;

class SignalStack {
public:
    SignalStack() {
        stack_t stack;
        if (sigaltstack(nullptr, &stack) != 0 || !(stack.ss_flags & SS_DISABLE)) return;
        bytes_.reset(new (std::nothrow) char[signal_stack_bytes]);
        stack = {bytes_.get(), 0, signal_stack_bytes};
        if (bytes_) sigaltstack(&stack, nullptr);
    }

    ~SignalStack() {
        stack_t current, none = {nullptr, SS_DISABLE, 0};
        if (!bytes_ || sigaltstack(nullptr, &current) != 0) return;
        if (current.ss_sp == bytes_.get()) sigaltstack(&none, nullptr);
        else bytes_.release();  // whoever replaced it may put it back
    }

private:
    std::unique_ptr<char[]> bytes_;
};

// A handler that was installed after ours, such as Python's faulthandler, passes a fault on by raising it.
bool is_passed_on(const siginfo_t& signal, const ucontext_t& context) {
    uintptr_t height = stack_pointer_in(context) - reinterpret_cast<uintptr_t>(context.uc_stack.ss_sp);
    return signal.si_code == SI_TKILL && height < context.uc_stack.ss_size;
}

Fault fault_of(const siginfo_t& signal, const ucontext_t& context) {
    if (signal.si_signo == SIGFPE) return {"divided an integer by zero, or the lowest integer by -1", nullptr, false};
    if (signal.si_signo == SIGILL)
        return {"reached an illegal instruction, which a compiler puts where it finds a division by zero or a "
                "null pointer", nullptr, false};
    if (signal.si_code == SI_TKILL) return {"used a bad address, or overflowed its stack", nullptr, false};
    if (signal.si_code == SI_KERNEL) return {"used a bad or misaligned address", nullptr, false};
    uintptr_t from_stack = reinterpret_cast<uintptr_t>(signal.si_addr) - stack_pointer_in(context);
    if (from_stack + stack_probe_reach < 2 * stack_probe_reach) return {"overflowed its stack", nullptr, false};
    return {"used a bad address", signal.si_addr, true};
}

// Does what the system would have done with `earlier` installed.
void pass_on(struct sigaction& earlier, int number, siginfo_t* signal, void* context) {
    const struct sigaction action = earlier;
    bool sent = signal->si_code <= 0;
    if (action.sa_handler == SIG_IGN && sent) return;
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
        ::signal(number, SIG_DFL);
        if (sent) raise(number);  // a real fault happens again by itself
        return;
    }
    if (action.sa_flags & SA_RESETHAND) earlier.sa_handler = SIG_DFL;
    sigset_t blocked = action.sa_mask;
    if (!(action.sa_flags & SA_NODEFER)) sigaddset(&blocked, number);
    pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
    if (action.sa_flags & SA_SIGINFO) action.sa_sigaction(number, signal, context);
    else action.sa_handler(number);
}

void handle(struct sigaction& earlier, int number, siginfo_t* signal, void* untyped_context) {
    ucontext_t& context = *static_cast<ucontext_t*>(untyped_context);
    Runner* runner = std::exchange(thread_state.in_kernel, nullptr);
    if (runner && (signal->si_code > 0 || is_passed_on(*signal, context))) {
        runner->fault = fault_of(*signal, context);
        runner->failed = true;
        return resume_after_signal(context, runner->exit_context);
    }
    pass_on(earlier, number, signal, untyped_context);
    thread_state.in_kernel = runner;
}

// We may stand both before and behind another handler. Each handler that we displace therefore has a
// function of ours to itself, or a signal would go round between the two for ever.
constexpr int max_displaced = 4;
struct Displaced {
    struct sigaction actions[max_displaced];
    int count;
} displaced[NSIG];

template <int place> void handle_before(int number, siginfo_t* signal, void* context) {
    handle(displaced[number].actions[place], number, signal, context);
}

constexpr void (*handlers[max_displaced])(int, siginfo_t*, void*) = {handle_before<0>, handle_before<1>,
                                                                     handle_before<2>, handle_before<3>};

void catch_signal(int number) {
    struct sigaction current, ours = {};
    if (sigaction(number, nullptr, &current) != 0) return;
    for (auto handler : handlers)
        if (current.sa_sigaction == handler) return;
    Displaced& earlier = displaced[number];
    int place = 0;
    while (place < earlier.count && earlier.actions[place].sa_handler != current.sa_handler) ++place;
    if (place == max_displaced) return;
    if (place == earlier.count) ++earlier.count;
    earlier.actions[place] = current;
    ours.sa_sigaction = handlers[place];
    ours.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | (current.sa_flags & SA_RESTART);
    sigaction(number, &ours, nullptr);
}

}  // namespace

void catch_faults() {
    for (int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) catch_signal(number);
}

void prepare_thread() {
    static thread_local SignalStack stack;
    thread_state.ready = true;
}

}  // namespace cubepack::cpu
