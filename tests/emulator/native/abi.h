// What a compiled kernel file and the emulator's runtime know of each other.
#pragma once

struct uint3 { unsigned x, y, z; };

// How a thread waits for others.
enum emu_Wait { emu_BLOCK_BARRIER, emu_WARP_BARRIER, emu_SHUFFLE, emu_VOTE };

extern "C" {
#pragma GCC visibility push(default)
extern unsigned char emu_dynamic_shared[];
// Both return once every thread concerned has arrived.
void emu_barrier(emu_Wait wait, unsigned mask, const char* file, int line);
unsigned long long emu_shuffle(unsigned mask, unsigned long long value, int source, const char* file, int line);
unsigned emu_ballot(unsigned mask, bool vote, const char* file, int line);
void emu_atomic(const void* address, unsigned long size);
#pragma GCC visibility pop
}
