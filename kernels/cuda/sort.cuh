// A bitonic sorting network for any length, shared by a team of threads.
#pragma once
#include "warp.cuh"

// The two teams. `share` gives all threads what the leading warp holds, and is a barrier.
struct OneWarp {
    __device__ static int thread() { return lane(); }
    __device__ static int size() { return WARP; }
    __device__ static bool leads() { return true; }
    __device__ static void wait() { __syncwarp(); }
    template <class T>
    __device__ static T share(T value) {
        wait();
        return value;
    }
};

struct WholeBlock {
    __device__ static int thread() { return threadIdx.x; }
    __device__ static int size() { return blockDim.x; }
    __device__ static bool leads() { return warp_in_block() == 0; }
    __device__ static void wait() { __syncthreads(); }
    template <class T>
    __device__ static T share(T value) {
        __shared__ T shared;
        wait();
        if (thread() == 0) shared = value;
        wait();
        return shared;
    }
};

// `order(i, j)` puts two places, i < j, in order.
// Every comparison points the same way, so places past the end act as the greatest values.
template <class Team, class Order>
__device__ inline void sort_network(int length, Order order) {
    Team::wait();
    for (int run = 1; run < length; run *= 2) {
        for (int gap = run; gap; gap /= 2) {
            for (int pair = Team::thread();; pair += Team::size()) {
                int i = 2 * pair - (pair & (gap - 1));
                if (i >= length) break;
                int j = gap == run ? i ^ (2 * run - 1) : i + gap;
                if (j < length) order(i, j);
            }
            Team::wait();
        }
    }
}

// By a whole block.
__device__ inline void sort_keys(i64* keys, int length) {
    sort_network<WholeBlock>(length, [keys](int i, int j) {
        i64 first = keys[i], second = keys[j];
        if (first > second) keys[i] = second, keys[j] = first;
    });
}
