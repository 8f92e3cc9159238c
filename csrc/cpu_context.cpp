#include "cpu_context.h"

#define BEGIN(name)                                                         \
    ".pushsection .text\n.p2align 4\n.globl " #name "\n.hidden " #name "\n" \
    ".type " #name ", %function\n" #name ":\n"
#define END(name) ".size " #name ", . - " #name "\n.popsection\n"

extern "C" __attribute__((visibility("hidden"))) void cubepack_start_context();
// Resumes the context that the stack pointer is at.
extern "C" __attribute__((visibility("hidden"))) void cubepack_resume_context();

namespace {

#if defined(__x86_64__)

struct SavedRegisters {
    void *r15, *r14, *argument /* r13 */, *function /* r12 */, *rbx, *frame_pointer, *resume_at;
};

#define SAVE "push %rbp\n push %rbx\n push %r12\n push %r13\n push %r14\n push %r15\n"
#define RESTORE "pop %r15\n pop %r14\n pop %r13\n pop %r12\n pop %rbx\n pop %rbp\n"

// It jumps where `ret` would do: the next fiber usually waits at the barrier before this one, so the
// return predictor would be wrong every time.
asm(BEGIN(cubepack_switch_context) SAVE
    "mov %rsp, (%rdi)\n mov %rsi, %rsp\n" RESTORE
    "pop %rcx\n jmp *%rcx\n" END(cubepack_switch_context));

asm(BEGIN(cubepack_call_with_exit) SAVE
    "mov %rsp, (%rdx)\n sub $8, %rsp\n call *%rsi\n add $56, %rsp\n ret\n" END(cubepack_call_with_exit));

asm(BEGIN(cubepack_start_context) "mov %r13, %rdi\n call *%r12\n ud2\n" END(cubepack_start_context));

asm(BEGIN(cubepack_resume_context) RESTORE "ret\n" END(cubepack_resume_context));

#define STACK_POINTER uc_mcontext.gregs[REG_RSP]
#define PROGRAM_COUNTER uc_mcontext.gregs[REG_RIP]

#elif defined(__aarch64__)

struct SavedRegisters {
    void *function /* x19 */, *argument /* x20 */, *x21_to_x28[8], *frame_pointer, *resume_at, *d8_to_d15[8];
};

#define EACH_PAIR(op)                                                                \
    op " x19, x20, [sp]\n" op " x21, x22, [sp, 16]\n" op " x23, x24, [sp, 32]\n"     \
    op " x25, x26, [sp, 48]\n" op " x27, x28, [sp, 64]\n" op " x29, x30, [sp, 80]\n" \
    op " d8, d9, [sp, 96]\n" op " d10, d11, [sp, 112]\n" op " d12, d13, [sp, 128]\n" \
    op " d14, d15, [sp, 144]\n"
#define SAVE "sub sp, sp, 160\n" EACH_PAIR("stp")
#define RESTORE EACH_PAIR("ldp") "add sp, sp, 160\n"

asm(BEGIN(cubepack_switch_context) SAVE
    "mov x9, sp\n str x9, [x0]\n mov sp, x1\n" RESTORE "ret\n" END(cubepack_switch_context));

asm(BEGIN(cubepack_call_with_exit) SAVE
    "mov x9, sp\n str x9, [x2]\n blr x1\n ldr x30, [sp, 88]\n add sp, sp, 160\n ret\n"
    END(cubepack_call_with_exit));

asm(BEGIN(cubepack_start_context) "mov x0, x20\n blr x19\n brk 0\n" END(cubepack_start_context));

asm(BEGIN(cubepack_resume_context) RESTORE "ret\n" END(cubepack_resume_context));

#define STACK_POINTER uc_mcontext.sp
#define PROGRAM_COUNTER uc_mcontext.pc

#else
#error "cubepack's CPU back end runs on x86-64 and aarch64"
#endif

}  // namespace

void* cubepack::cpu::make_context(char* stack_top, void (*function)(void*), void* argument) {
    SavedRegisters* saved = reinterpret_cast<SavedRegisters*>(stack_top) - 1;
    saved->function = reinterpret_cast<void*>(function);
    saved->argument = argument;
    saved->frame_pointer = nullptr;
    saved->resume_at = reinterpret_cast<void*>(cubepack_start_context);
    return saved;
}

uintptr_t cubepack::cpu::stack_pointer_in(const ucontext_t& interrupted) { return interrupted.STACK_POINTER; }

void cubepack::cpu::resume_after_signal(ucontext_t& interrupted, void* target) {
    interrupted.STACK_POINTER = reinterpret_cast<uintptr_t>(target);
    interrupted.PROGRAM_COUNTER = reinterpret_cast<uintptr_t>(cubepack_resume_context);
}
