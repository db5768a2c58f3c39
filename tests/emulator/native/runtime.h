// What the scheduler and the checker share. Python lets one launch run at a time.
#pragma once
#include <cstddef>
#include <cstdint>

#include "abi.h"

constexpr int MAX_THREADS = 1024, WARP = 32, MAX_FRAMES = 16;
constexpr size_t STACK_BYTES = 256 << 10, MAX_SHARED_BYTES = 256 << 10;

// The next three are mirrored in runtime.py.
struct Region {
    const char* name;
    char* start;
    size_t size;
    char* written;  // a flag for each byte; null if all are written
    bool read_only;
    bool shared;    // a block's own, and unwritten when the block starts
    size_t reads;
};

struct Launch {
    void (*kernel)(void**);
    void** arguments;
    unsigned blocks, threads, seed;
    int poison;
    Region* regions;
    int n_regions;
    char *image_start, *image_end;
    size_t* sectors;  // null unless they are counted
};

struct Fault {
    char message[1024];
    void* frames[MAX_FRAMES];
    int n_frames;
    void* earlier;  // the code of a race's other access
};

extern "C" uint3 threadIdx, blockIdx;
extern const Launch* launch;
extern Fault* fault;
extern char* stack_bottom;  // of the running thread

// The clock ticks at each barrier. These are the ticks of the latest events.
struct Clock { uint32_t now, block_start, block_barrier, warp_barrier[MAX_THREADS / WARP]; };
extern Clock ticks;

// Ends the launch.
[[noreturn]] __attribute__((format(printf, 1, 2))) void fail(const char* format, ...);
void forget_accesses();
