// Operations of a whole warp, which every lane must call, and how warps are laid over the grid.
#pragma once
#include "../core/types.h"

constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xffffffffu;
// The block size of every kernel in which each warp has a task of its own.
constexpr int WARPS_PER_BLOCK = 4;
constexpr int TASK_THREADS = WARPS_PER_BLOCK * WARP;
// Blocks a multiprocessor must hold. Left to choose, the compiler spills registers to fit one more.
constexpr int TASK_BLOCKS = 4;

__device__ inline int lane() { return threadIdx.x % WARP; }
__device__ inline int warp_in_block() { return threadIdx.x / WARP; }
__device__ inline i64 thread_number() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline i64 n_threads() { return (i64)gridDim.x * blockDim.x; }
__device__ inline i64 warp_number() { return thread_number() / WARP; }
__device__ inline int count_before_lane(u32 votes) { return __popc(votes & ((1u << lane()) - 1)); }

template <class T, class Combine>
__device__ inline T warp_reduce(T value, Combine combine) {
    for (int distance = WARP / 2; distance; distance /= 2)
        value = combine(value, __shfl_xor_sync(ALL_LANES, value, distance));
    return value;
}
template <class T>
__device__ inline T warp_sum(T value) {
    return warp_reduce(value, [](T a, T b) { return a + b; });
}
template <class T>
__device__ inline T warp_min(T value) {
    return warp_reduce(value, [](T a, T b) { return min(a, b); });
}
template <class T>
__device__ inline T warp_max(T value) {
    return warp_reduce(value, [](T a, T b) { return max(a, b); });
}

// The sum of `carry` and the values up to this lane's. `carry` moves on to the next 32 values.
template <class T>
__device__ inline T running_sum(T value, T& carry) {
    for (int distance = 1; distance < WARP; distance *= 2) {
        T earlier = __shfl_up_sync(ALL_LANES, value, distance);
        if (lane() >= distance) value += earlier;
    }
    value += carry;
    carry = __shfl_sync(ALL_LANES, value, WARP - 1);
    return value;
}

// For global memory. Most keys change nothing, so a look spares the atomic. A volatile read is a relaxed atomic load
// in CUDA's memory model, and a stale value only costs an atomic that changes nothing.
__device__ inline void lower_to(i64* least, i64 key) {
    if (key < *(volatile i64*)least) atomicMin(least, key);
}
__device__ inline void raise_to(i64* greatest, i64 key) {
    if (key > *(volatile i64*)greatest) atomicMax(greatest, key);
}
