// Checked mode. g++ calls these where it would call ThreadSanitizer and UBSan, so they see every access.
#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <vector>

#include "runtime.h"

namespace {

enum Kind { READ, WRITE, ATOMIC, VOLATILE_READ, KINDS };
const char* const KIND_NAMES[] = {"read", "write", "atomic", "volatile read"};
// For each kind, the kinds that it must be ordered with.
constexpr unsigned CONFLICTS[] = {1 << WRITE | 1 << ATOMIC, (1 << KINDS) - 1, 1 << READ | 1 << WRITE, 1 << WRITE};

// Accesses of one kind that do not conflict are merged into one by a wider group.
enum Group { ONE_THREAD, ONE_WARP, ONE_BLOCK };
struct Access {
    uint64_t tick : 28;  // 0 if there was none
    uint64_t group : 2, thread : 10;
    uint64_t code : 24;  // its place in the compiled file
};
struct History { Access last[KINDS]; };

// A history for each 2^shift bytes. The shift falls when a finer access comes.
constexpr size_t PAGE_BYTES = 512;
constexpr size_t SECTOR_BYTES = 32;
struct Page {
    int shift = 4;
    std::vector<History> histories;
    uint32_t last_block[PAGE_BYTES / SECTOR_BYTES] = {};  // the tick at which it started
};
std::unordered_map<uintptr_t, Page> pages;
constexpr size_t RECENT = 1024;
struct { uintptr_t number; Page* page; } recent[RECENT];

Page& page_at(uintptr_t address) {
    uintptr_t number = address / PAGE_BYTES;
    auto& slot = recent[number % RECENT];
    if (slot.number != number) slot = {number, &pages[number]};
    return *slot.page;
}

// Once for each block that touches it.
void count_sector(uintptr_t address) {
    uint32_t& last = page_at(address).last_block[address % PAGE_BYTES / SECTOR_BYTES];
    *launch->sectors += last != ticks.block_start;
    last = ticks.block_start;
}

Page& page_of(uintptr_t address, int shift) {
    Page& page = page_at(address);
    if (page.histories.empty()) page.shift = shift, page.histories.resize(PAGE_BYTES >> shift);
    if (shift < page.shift) {
        std::vector<History> finer(PAGE_BYTES >> shift);
        for (size_t i = 0; i < finer.size(); i++) finer[i] = page.histories[i >> (page.shift - shift)];
        page.shift = shift, page.histories = std::move(finer);
    }
    return page;
}

bool happened_before(Access access, bool shared) {
    if (access.tick < ticks.block_start) return shared || !access.tick;
    if (access.tick < ticks.block_barrier) return true;
    unsigned warp = threadIdx.x / WARP;
    if (access.group == ONE_BLOCK || access.thread / WARP != warp) return false;
    return access.tick < ticks.warp_barrier[warp] || (access.group == ONE_THREAD && access.thread == threadIdx.x);
}

void remember(Access& last, bool shared, uint64_t code) {
    if (happened_before(last, shared)) {
        last = {ticks.now, ONE_THREAD, threadIdx.x, code};
    } else if (last.tick >= ticks.block_start) {  // another block's access is never ordered, so it stays
        bool same_warp = last.group != ONE_BLOCK && last.thread / WARP == threadIdx.x / WARP;
        last.group = same_warp ? ONE_WARP : ONE_BLOCK;
        last.tick = ticks.now;
    }
}

[[noreturn]] void fail_race(const Region& region, char* address, Kind kind, int earlier_kind, Access earlier) {
    fault->earlier = launch->image_start + earlier.code;
    const char* who = earlier.tick < ticks.block_start ? "another block" : "another thread of the block";
    fail("race on %s at byte %td: %s with no barrier after the %s by %s", region.name, address - region.start,
         KIND_NAMES[kind], KIND_NAMES[earlier_kind], who);
}

void check_races(const Region& region, char* address, size_t size, Kind kind, uint64_t code) {
    int shift = __builtin_ctzl((uintptr_t)address | size | 16);
    for (char* at = address; at < address + size;) {
        Page& page = page_of((uintptr_t)at, shift);
        History& history = page.histories[(uintptr_t)at % PAGE_BYTES >> page.shift];
        for (int other = 0; other < KINDS; other++)
            if (CONFLICTS[kind] >> other & 1 && !happened_before(history.last[other], region.shared))
                fail_race(region, at, kind, other, history.last[other]);
        remember(history.last[kind], region.shared, code);
        at += 1 << page.shift;
    }
}

[[noreturn]] void fail_bounds(char* address, size_t size, Kind kind) {
    auto distance = [&](const Region& region) {
        return std::max(region.start - address, address - (region.start + region.size) + 1);
    };
    const Region* nearest = std::min_element(launch->regions, launch->regions + launch->n_regions,
                                             [&](auto& a, auto& b) { return distance(a) < distance(b); });
    if (distance(*nearest) > 1 << 20)
        fail("out-of-bounds %s of %zu bytes at %p, far from every argument", KIND_NAMES[kind], size, address);
    fail("out-of-bounds %s of %zu bytes at byte %td of %s, which has %zu bytes", KIND_NAMES[kind], size,
         address - nearest->start, nearest->name, nearest->size);
}

void check(const void* pointer, size_t size, Kind kind, void* caller) {
    char* address = (char*)pointer;
    if ((size_t)(address - stack_bottom) < STACK_BYTES) {
        if (kind == ATOMIC) fail("atomic on a local variable");
        return;
    }
    // Writable regions come first, so that a read through a const alias of one is still checked for races.
    Region *region = launch->regions, *end = region + launch->n_regions;
    while (region < end && !(address >= region->start && address + size <= region->start + region->size)) region++;
    if (region == end) {
        if (kind == READ && address >= launch->image_start && address < launch->image_end) return;
        fail_bounds(address, size, kind);
    }
    if (launch->sectors && !region->shared) {
        region->reads += kind == READ;
        return count_sector((uintptr_t)address);
    }
    // compute-sanitizer's racecheck watches shared memory, and may make no exception for volatile.
    if (kind == VOLATILE_READ && region->shared) kind = READ;
    bool writes = kind == WRITE || kind == ATOMIC;
    if (writes && region->read_only) fail("%s on the const argument %s", KIND_NAMES[kind], region->name);
    if (!region->read_only) check_races(*region, address, size, kind, (char*)caller - launch->image_start);
    if (!region->written) return;
    char* written = region->written + (address - region->start);
    // Only the first byte is asked about, because a struct's padding is never written.
    if (kind != WRITE && !*written && *address == (char)launch->poison)
        fail("%s of unwritten memory at byte %td of %s", KIND_NAMES[kind], address - region->start, region->name);
    if (writes) memset(written, 1, size);
}

}  // namespace

void forget_accesses() {
    pages.clear();
    memset(recent, 0, sizeof recent);
}

#define CALLER __builtin_return_address(0)
#define ACCESSES(size)                                                                      \
    void __tsan_read##size(void* at) { check(at, size, READ, CALLER); }                     \
    void __tsan_write##size(void* at) { check(at, size, WRITE, CALLER); }                   \
    void __tsan_volatile_read##size(void* at) { check(at, size, VOLATILE_READ, CALLER); }   \
    void __tsan_volatile_write##size(void* at) { check(at, size, WRITE, CALLER); }
#define UNDEFINED(name, message) void __ubsan_handle_##name() { fail(message); }

extern "C" {
void __tsan_init() {}
ACCESSES(1) ACCESSES(2) ACCESSES(4) ACCESSES(8) ACCESSES(16)
void __tsan_read_range(void* at, size_t size) { check(at, size, READ, CALLER); }
void __tsan_write_range(void* at, size_t size) { check(at, size, WRITE, CALLER); }

void emu_atomic(const void* at, unsigned long size) {
    if ((uintptr_t)at % size) fail("misaligned atomic of %lu bytes at %p", size, at);
    check(at, size, ATOMIC, CALLER);
}

void __ubsan_handle_type_mismatch_v1_abort(void*, void* at) { fail("misaligned access at %p", at); }
UNDEFINED(out_of_bounds_abort, "out-of-bounds index into a local or shared array")
UNDEFINED(shift_out_of_bounds_abort, "shift by a negative count, or by the type's width or more")
UNDEFINED(divrem_overflow_abort, "integer division by zero, or overflow in it")
UNDEFINED(add_overflow_abort, "signed integer overflow")
UNDEFINED(sub_overflow_abort, "signed integer overflow")
UNDEFINED(mul_overflow_abort, "signed integer overflow")
UNDEFINED(negate_overflow_abort, "signed integer overflow")
UNDEFINED(float_cast_overflow_abort, "a floating-point value does not fit the integer type it is cast to")
UNDEFINED(missing_return, "a function ends without returning its value")
}
