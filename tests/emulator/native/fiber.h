// Switching stacks. On x86-64 a swap of registers, because swapcontext makes a system call.
#pragma once
#include <cstddef>

#if defined(__x86_64__)

struct Fiber { void** stack; };

extern "C" __attribute__((visibility("hidden"))) void switch_fiber(Fiber* from, Fiber* to);
asm(R"(
    .text
switch_fiber:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov (%rsi), %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    pop %rax
    jmp *%rax
)");

inline void start_fiber(Fiber* fiber, char* bottom, size_t size, void (*entry)()) {
    void** top = (void**)(bottom + size);
    top[-1] = nullptr;  // the return address, where a backtrace ends
    top[-2] = (void*)entry;
    fiber->stack = top - 8;
}

#else
#include <ucontext.h>

struct Fiber { ucontext_t context; };

inline void switch_fiber(Fiber* from, Fiber* to) { swapcontext(&from->context, &to->context); }

inline void start_fiber(Fiber* fiber, char* bottom, size_t size, void (*entry)()) {
    getcontext(&fiber->context);
    fiber->context.uc_stack = {bottom, 0, size};
    fiber->context.uc_link = nullptr;
    makecontext(&fiber->context, entry, 0);
}

#endif
