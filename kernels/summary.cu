// What the builder needs of every node: its extremes, then its sums. One warp a tile; owners are nodes.
#include "keys.cuh"
#include "logarithm.cuh"
#include "statistics.cuh"
#include "tiles.cuh"

constexpr double FINE = 0x1p20;
constexpr int NO_SLOT = 0x7fffffff;

// `low` and `high` are [nodes, outputs]. `weight` is the total of whole weights, else the key of the largest.
extern "C" __global__ void __launch_bounds__(TASK_THREADS, TASK_BLOCKS)
extremes(Tiles tiles, Statistics statistics, i64* low, i64* high, u64* weight) {
    if (warp_number() >= tiles.n_tiles) return;
    Tile tile = tiles.at(warp_number());
    const Layout& layout = statistics.layout;
    for (int output = 0; layout.regression && output < layout.n_outputs; ++output) {
        i64 least = EMPTY_LOW, greatest = EMPTY_HIGH;
        for (int i = lane(); i < tile.count; i += WARP) {
            i64 key = key_of(statistics.targets[(i64)tile.rows[i] * layout.n_outputs + output]);
            least = min(least, key), greatest = max(greatest, key);
        }
        least = warp_min(least), greatest = warp_max(greatest);
        i64 cell = (i64)tile.owner * layout.n_outputs + output;
        if (lane() == 0) lower_to(low + cell, least), raise_to(high + cell, greatest);
    }
    u64 own = 0;
    for (int i = lane(); i < tile.count; i += WARP) {
        double row_weight = layout.weighted ? statistics.weights[tile.rows[i]] : 1.0;
        own = layout.whole ? own + (u64)row_weight : max(own, (u64)key_of(row_weight));
    }
    own = layout.whole ? warp_sum(own) : warp_max(own);
    if (lane() == 0) layout.whole ? atomicAdd(weight + tile.owner, own) : atomicMax(weight + tile.owner, own);
}

// A sum, and what rounding dropped from its parts in units of 1 / FINE. Both are integers.
struct Words {
    double coarse;
    double fine;

    __device__ void add(Words other) { coarse += other.coarse, fine += other.fine; }
};

__device__ inline Words words_of(const Statistics& statistics, i64 row, int node, double value, double least) {
    double weight = statistics.weight(row, node), coarse = statistics.weigh(value, weight, least);
    if (statistics.layout.whole) return {coarse, rint((value - fmax(rint(value), least)) * FINE) * weight};
    return {coarse, rint((statistics.true_weight(row, node) * value - coarse) * FINE)};
}

// `out` is one moment's first word.
__device__ inline void flush(Words own, i64* out, int n_moments) {
    i64 coarse = COUNTING ? warp_sum((int)own.coarse) : (i64)warp_sum(own.coarse);
    if (lane() == 0) atomicAdd((u64*)out, (u64)coarse);
    if (COUNTING) return;
    i64 fine = (i64)warp_sum(own.fine);
    if (lane() == 0 && fine) atomicAdd((u64*)out + n_moments, (u64)fine);
}

// Takes the tile's classes one at a time, so that the work follows the classes present.
__device__ inline void sum_classes(Tile tile, const Statistics& statistics, int output, i64* out, int n_moments) {
    int slots[ROWS_PER_LANE];
#pragma unroll
    for (int turn = 0; turn < ROWS_PER_LANE; ++turn) {
        int i = turn * WARP + lane();
        slots[turn] = i < tile.count ? statistics.class_slot(tile.rows[i], output) : NO_SLOT;
    }
    for (int slot = -1;;) {
        int next = NO_SLOT;
#pragma unroll
        for (int turn = 0; turn < ROWS_PER_LANE; ++turn)
            if (slots[turn] > slot) next = min(next, slots[turn]);
        slot = warp_min(next);
        if (slot == NO_SLOT) return;
        Words own = {0.0, 0.0};
#pragma unroll
        for (int turn = 0; turn < ROWS_PER_LANE; ++turn)
            if (slots[turn] == slot)
                own.add(COUNTING ? Words{1.0, 0.0}
                                 : words_of(statistics, tile.rows[turn * WARP + lane()], tile.owner, 1.0, 0.0));
        flush(own, out + slot, n_moments);
    }
}

__device__ inline void sum_targets(Tile tile, const Statistics& statistics, int output, i64* out, int n_moments) {
    int node = tile.owner;
    i64 cell = (i64)node * statistics.layout.n_outputs + output;
    double offset = statistics.units.offset[cell], top = statistics.units.top[cell];
    double reach = statistics.units.reach[node];
    Words mass = {0.0, 0.0}, spread = {0.0, 0.0};
    for (int i = lane(); i < tile.count; i += WARP) {
        int row = tile.rows[i];
        double scaled = statistics.scaled(row, node, output);
        double own = statistics.layout.deviance ? divergence(scaled + offset, top + offset, scaled - top)
                                                : scaled * (scaled / reach);
        mass.add(words_of(statistics, row, node, scaled, statistics.least(row, node, output)));
        spread.add(words_of(statistics, row, node, own, 0.0));
    }
    flush(mass, out + output, n_moments);
    flush(spread, out + statistics.layout.n_masses + output, n_moments);
}

// `sums` is [nodes, words, moments].
extern "C" __global__ void __launch_bounds__(TASK_THREADS, TASK_BLOCKS)
moments(Tiles tiles, Statistics statistics, int n_moments, i64* sums) {
    if (warp_number() >= tiles.n_tiles) return;
    Tile tile = tiles.at(warp_number());
    i64* out = sums + (i64)tile.owner * (COUNTING ? 1 : 2) * n_moments;
    bool regression = statistics.layout.is_regression();
    for (int output = 0; output < statistics.layout.n_outputs; ++output) {
        if (regression) sum_targets(tile, statistics, output, out, n_moments);
        else sum_classes(tile, statistics, output, out, n_moments);
    }
    if (!regression) return;
    Words weight = {0.0, 0.0};
    for (int i = lane(); i < tile.count; i += WARP)
        weight.add(words_of(statistics, tile.rows[i], tile.owner, 1.0, 0.0));
    flush(weight, out + n_moments - 1, n_moments);
}
