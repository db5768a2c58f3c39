// A block chooses one feature's edges from its sorted sample: the same as `inner_edges` of gputree/backends/bins.py.
#pragma once
#include "../core/keys.h"
#include "sort.cuh"

__device__ inline int first_not_below(const i64* keys, int length, i64 key) {
    int first = 0;
    while (first < length) {
        int middle = first + (length - first) / 2;
        if (keys[middle] < key) first = middle + 1;
        else length = middle;
    }
    return first;
}

// A value is *heavy* if it fills a bin, so fewer than MAX_BINS are. A *fence* is an edge on either side of one.
struct EdgeLists {
    i64 chosen[MAX_BINS];
    i64 heavy[MAX_BINS];       // its first place in the sample, above its count
    i64 fences[2 * MAX_BINS];  // the negated count of its heavier side, above the place of the key after it
    int n_distinct;
    int n_heavy;
    int n_fences;
};

struct EdgeChoice {
    EdgeLists& lists;
    const i64* keys;
    int n_keys;  // those that are not missing
    int max_bins;

    __device__ static i64 pack(int upper, int lower) { return upper * (1ll << 32) + lower; }
    __device__ static int upper(i64 both) { return (int)(both >> 32); }
    __device__ static int lower(i64 both) { return (int)(both & 0x7fffffff); }

    // Lists the heavy values, and all values if each can have a bin.
    __device__ void list_values() const {
        if (threadIdx.x == 0) lists.n_distinct = lists.n_heavy = 0;
        __syncthreads();
        for (int i = threadIdx.x, reach = n_keys / max_bins; i < n_keys; i += blockDim.x) {
            i64 key = keys[i];
            if (i + 1 < n_keys && keys[i + 1] == key) continue;
            int place = atomicAdd(&lists.n_distinct, 1);
            if (place < max_bins) lists.chosen[place] = key;
            if (i < reach || keys[i - reach] != key) continue;
            int first = first_not_below(keys, i, key);
            lists.heavy[atomicAdd(&lists.n_heavy, 1)] = pack(first, i + 1 - first);
        }
        __syncthreads();
    }

    // Heaviest first.
    __device__ void list_fences() const {
        sort_keys(lists.heavy, lists.n_heavy);
        if (threadIdx.x == 0) {
            int n_fences = 0, last_end = 0;
            for (int value = 0; value < lists.n_heavy; ++value) {
                int first = upper(lists.heavy[value]), count = lower(lists.heavy[value]);
                if (first > last_end) lists.fences[n_fences++] = pack(-count, first);
                else if (first) lists.fences[n_fences - 1] = min(lists.fences[n_fences - 1], pack(-count, first));
                last_end = first + count;
                if (last_end < n_keys) lists.fences[n_fences++] = pack(-count, last_end);
            }
            lists.n_fences = n_fences;
        }
        __syncthreads();
        sort_keys(lists.fences, lists.n_fences);
    }

    // The edge after so many of `n_parts` equal parts of the keys that are not heavy. It is never the greatest key.
    __device__ i64 quantile(int part, int n_parts) const {
        int n_light = n_keys;
        for (int value = 0; value < lists.n_heavy; ++value) n_light -= lower(lists.heavy[value]);
        int place = (part * n_light - 1) / n_parts;
        for (int value = 0; value < lists.n_heavy; ++value)
            if (upper(lists.heavy[value]) <= place) place += lower(lists.heavy[value]);
        return keys[min(place, first_not_below(keys, n_keys, keys[n_keys - 1]) - 1)];
    }

    __device__ void run(i64* edges) const {
        list_values();
        int n_chosen = lists.n_distinct, own = threadIdx.x;
        if (n_chosen > max_bins) {
            list_fences();
            n_chosen = max_bins - 1;
            int n_fences = lists.n_fences;
            if (own < n_chosen)
                lists.chosen[own] = own < n_fences ? keys[lower(lists.fences[own]) - 1]
                                                   : quantile(own - n_fences + 1, max_bins - n_fences);
        }
        sort_keys(lists.chosen, n_chosen);
        if (own) return;
        int n_edges = 0;
        for (int i = 0; i < min(n_chosen, max_bins - 1); ++i)
            if (!i || lists.chosen[i] != lists.chosen[i - 1]) edges[n_edges++] = lists.chosen[i];
        while (n_edges < max_bins - 1) edges[n_edges++] = MISSING_KEY;
    }
};
