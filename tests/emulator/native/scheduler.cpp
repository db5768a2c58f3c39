// Runs a grid: one fiber a thread, one block at a time, with blocks, warps and lanes in shuffled order.
#include <execinfo.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "fiber.h"
#include "runtime.h"

extern "C" {
uint3 threadIdx, blockIdx, blockDim, gridDim;
alignas(256) unsigned char emu_dynamic_shared[MAX_SHARED_BYTES];
}
const Launch* launch;
Fault* fault;
char* stack_bottom;
Clock ticks;

namespace {

constexpr int EXITED = -1;
constexpr size_t GUARD_BYTES = 64 << 10;

struct Thread {
    Fiber fiber;
    int wait;  // an emu_Wait, or EXITED
    const char* file;
    int line;
};

Thread threads[MAX_THREADS];
Fiber scheduler;
std::minstd_rand chance;
// A warp runs until it exits or meets a block barrier, so one exchange serves every warp.
unsigned long long offered[WARP], exchanged[WARP];
unsigned votes, ballot, lanes;

char* stack_of(unsigned thread) {
    static char* stacks[MAX_THREADS];
    if (!stacks[thread]) {
        void* area = mmap(nullptr, GUARD_BYTES + STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        stacks[thread] = (char*)area + GUARD_BYTES;
        mprotect(stacks[thread], STACK_BYTES, PROT_READ | PROT_WRITE);
    }
    return stacks[thread];
}

void pause(int wait, unsigned mask, const char* file, int line) {
    if (mask != ~0u) fail("%s:%d: only the full warp mask is emulated, not %#x", file, line, mask);
    Thread& thread = threads[threadIdx.x];
    thread.wait = wait, thread.file = file, thread.line = line;
    switch_fiber(&thread.fiber, &scheduler);
}

void run_thread() {
    launch->kernel(launch->arguments);
    pause(EXITED, ~0u, "", 0);
}

bool failed() { return fault->message[0]; }

// Whether two threads wait at the same place. If not, that is the launch's fault.
bool converged(unsigned a, unsigned b) {
    if (threads[a].wait == threads[b].wait && threads[a].line == threads[b].line) return true;
    char places[2][300];
    for (int i : {0, 1}) {
        static const char* names[] = {"__syncthreads", "__syncwarp", "a shuffle", "a vote"};
        const Thread& thread = threads[i ? b : a];
        if (thread.wait == EXITED) strcpy(places[i], "has returned");
        else snprintf(places[i], sizeof places[i], "waits at %s (%s:%d)", names[thread.wait], thread.file, thread.line);
    }
    snprintf(fault->message, sizeof fault->message, "divergent barrier in block %u: thread %u %s, thread %u %s",
             blockIdx.x, a, places[0], b, places[1]);
    return false;
}

bool run_warp(unsigned warp) {
    unsigned first = warp * WARP;
    lanes = std::min<unsigned>(WARP, launch->threads - first);
    for (;;) {
        unsigned scramble = chance() % WARP;
        votes = 0;
        for (unsigned turn = 0; turn < WARP; turn++) {
            if ((turn ^ scramble) >= lanes) continue;
            threadIdx.x = first + (turn ^ scramble);
            stack_bottom = stack_of(threadIdx.x);
            switch_fiber(&scheduler, &threads[threadIdx.x].fiber);
            if (failed()) return false;
        }
        for (unsigned lane = 1; lane < lanes; lane++)
            if (!converged(first, first + lane)) return false;
        int wait = threads[first].wait;
        if (wait == EXITED || wait == emu_BLOCK_BARRIER) return true;
        // As in CUDA, shuffles and votes order no memory accesses.
        if (wait == emu_WARP_BARRIER) ticks.warp_barrier[warp] = ++ticks.now;
        memcpy(exchanged, offered, sizeof offered);
        ballot = votes;
    }
}

std::vector<unsigned> shuffled(unsigned count) {
    std::vector<unsigned> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), chance);
    return order;
}

bool run_block() {
    for (const Region* region = launch->regions; region < launch->regions + launch->n_regions; region++) {
        if (!region->shared) continue;
        memset(region->start, launch->poison, region->size);
        if (region->written) memset(region->written, 0, region->size);
    }
    // Stacks that all end on a page boundary would share a few cache sets.
    for (unsigned t = 0; t < launch->threads; t++)
        start_fiber(&threads[t].fiber, stack_of(t), STACK_BYTES - t % 16 * 256, run_thread);
    ticks.block_start = ticks.now + 1;
    do {
        ticks.block_barrier = ++ticks.now;
        for (unsigned warp : shuffled((launch->threads + WARP - 1) / WARP))
            if (!run_warp(warp)) return false;
        for (unsigned t = WARP; t < launch->threads; t += WARP)
            if (!converged(0, t)) return false;
    } while (threads[0].wait != EXITED);
    return true;
}

}  // namespace

void fail(const char* format, ...) {
    char text[900];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    snprintf(fault->message, sizeof fault->message, "%s, in thread %u of block %u", text, threadIdx.x, blockIdx.x);
    fault->n_frames = backtrace(fault->frames, MAX_FRAMES);
    switch_fiber(&threads[threadIdx.x].fiber, &scheduler);
    __builtin_unreachable();
}

void emu_barrier(emu_Wait wait, unsigned mask, const char* file, int line) { pause(wait, mask, file, line); }

unsigned long long emu_shuffle(unsigned mask, unsigned long long value, int source, const char* file, int line) {
    if ((unsigned)source >= lanes) fail("a shuffle reads lane %d of a warp of %u threads", source, lanes);
    offered[threadIdx.x % WARP] = value;
    pause(emu_SHUFFLE, mask, file, line);
    return exchanged[source];
}

unsigned emu_ballot(unsigned mask, bool vote, const char* file, int line) {
    votes |= (unsigned)vote << threadIdx.x % WARP;
    pause(emu_VOTE, mask, file, line);
    return ballot;
}

extern "C" void emu_launch(const Launch* request, Fault* outcome) {
    launch = request, fault = outcome, ticks = {};
    blockDim = {launch->threads, 1, 1}, gridDim = {launch->blocks, 1, 1};
    chance.seed(launch->seed);
    for (unsigned block : shuffled(launch->blocks)) {
        blockIdx.x = block;
        if (!run_block()) break;
    }
    forget_accesses();
}
