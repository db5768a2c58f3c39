// The order of features at a node, as in gputree/backends/ties.py. Lower comes first.
#pragma once
#include "types.cuh"

__device__ inline u64 feature_priority(u64 path, int feature) {
    u64 state = path + (feature + 2ull) * 0x9E3779B97F4A7C15ull;
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9ull;
    state = (state ^ state >> 27) * 0x94D049BB133111EBull;
    return (state ^ state >> 31) >> 32 << 32 | (u32)feature;
}
