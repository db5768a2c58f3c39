// A bitonic sorting network for any length, shared by a group of threads.
#pragma once

// `order(i, j)` puts two places, i < j, in order. `wait` is the group's barrier.
// Every comparison points the same way, so places past the end act as the greatest values.
template <class Order, class Wait>
__device__ inline void sort_network(int length, int thread, int n_threads, Order order, Wait wait) {
    wait();
    for (int run = 1; run < length; run *= 2) {
        for (int gap = run; gap; gap /= 2) {
            for (int pair = thread;; pair += n_threads) {
                int i = 2 * pair - (pair & (gap - 1));
                if (i >= length) break;
                int j = gap == run ? i ^ (2 * run - 1) : i + gap;
                if (j < length) order(i, j);
            }
            wait();
        }
    }
}
