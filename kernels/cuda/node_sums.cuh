// Adding a tile's rows to the sums of their node.
#pragma once
#include "../core/rows.h"
#include "tiles.cuh"

constexpr int NO_CLASS = 0x7fffffff;

// One node's sums within [words, node sums, nodes].
struct NodeSums {
    i64* first;
    i64 n_nodes;
    int n_sums;

    // Adds all lanes' words to one sum.
    __device__ void add(int index, Words own) const {
        i64 coarse = Criterion::COUNTING ? warp_sum((int)own.coarse) : (i64)warp_sum(own.coarse);
        if (lane() == 0) atomicAdd((u64*)first + index * n_nodes, (u64)coarse);
        if (Criterion::COUNTING) return;
        i64 fine = (i64)warp_sum(own.fine);
        if (lane() == 0 && fine) atomicAdd((u64*)first + (n_sums + index) * n_nodes, (u64)fine);
    }
};

// Takes the tile's classes one at a time, so that the work follows the classes present. `turns` has a
// bit for each of the lane's rows that counts.
template <class C>
__device__ inline void sum_classes(Tile tile, u32 turns, const Targets& targets, int output, NodeSums out) {
    int classes[ROWS_PER_LANE];
#pragma unroll
    for (int turn = 0; turn < ROWS_PER_LANE; ++turn) {
        int i = turn * WARP + lane();
        classes[turn] = i < tile.count && turns >> turn & 1 ? C::class_of(targets, tile.rows[i], output) : NO_CLASS;
    }
    for (int current = -1;;) {
        int next = NO_CLASS;
#pragma unroll
        for (int turn = 0; turn < ROWS_PER_LANE; ++turn)
            if (classes[turn] > current) next = min(next, classes[turn]);
        current = warp_min(next);
        if (current == NO_CLASS) return;
        Words own = {0.0, 0.0};
#pragma unroll
        for (int turn = 0; turn < ROWS_PER_LANE; ++turn)
            if (classes[turn] == current)
                own.add(C::COUNTING ? Words{1.0, 0.0}
                                    : targets.words(tile.rows[turn * WARP + lane()], tile.node, 1.0, 0.0));
        out.add(current, own);
    }
}
