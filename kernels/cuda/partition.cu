// Applies a level's splits in one pass. One warp a tile.
#include "../core/keys.h"
#include "category_sets.cuh"
#include "tiles.cuh"

struct Splits {
    const int* feature;
    const i64* cut;
    const u8* missing_left;
    CategorySets sets;
};

struct Partition {
    i64 below;  // the keys that flank the cut
    i64 above;
    int n_left;
    int n_right;
    int n_missing;
    int unused;  // in place of padding
};

// Left rows fill a node's part of `new_order` from its start, and right rows from its end. Tiles land in
// any order, which no sum can see.
extern "C" __global__ void __launch_bounds__(TASK_THREADS, TASK_BLOCKS)
    partition(Tiles tiles, Matrix X, const u8* categorical, Splits splits, int* new_order, Partition* results) {
    if (warp_number() >= tiles.n_tiles) return;
    Tile tile = tiles.at(warp_number());
    int feature = splits.feature[tile.node];
    i64 cut = splits.cut[tile.node], below = EMPTY_HIGH, above = EMPTY_LOW;
    bool missing_left = splits.missing_left[tile.node];
    bool by_set = categorical[feature];
    u32 own_lefts = 0;
    int n_missing = 0;
    for (int turn = 0; turn * WARP + lane() < tile.count; ++turn) {
        i64 key = X.key(tile.rows[turn * WARP + lane()], feature);
        bool left = missing_left;
        if (key != MISSING_KEY)
            left = by_set ? splits.sets.has(tile.node, (int)value_of(key)) != missing_left : key <= cut;
        if (key == MISSING_KEY) n_missing += 1;
        else if (left) below = max(below, key);
        else above = min(above, key);
        own_lefts |= (u32)left << turn;
    }
    int n_left = warp_sum(__popc(own_lefts)), n_right = tile.count - n_left, next_left = 0, next_right = 0;
    n_missing = warp_sum(n_missing), below = warp_max(below), above = warp_min(above);
    if (lane() == 0) {
        Partition* out = results + tile.node;
        next_left = tiles.start[tile.node] + atomicAdd(&out->n_left, n_left);
        next_right = tiles.start[tile.node] + (tiles.count[tile.node] - atomicAdd(&out->n_right, n_right) - n_right);
        if (n_missing) atomicAdd(&out->n_missing, n_missing);
        raise_to(&out->below, below);
        lower_to(&out->above, above);
    }
    next_left = __shfl_sync(ALL_LANES, next_left, 0), next_right = __shfl_sync(ALL_LANES, next_right, 0);
    for (int turn = 0; turn * WARP < tile.count; ++turn) {
        bool left = own_lefts >> turn & 1;
        u32 lefts = __ballot_sync(ALL_LANES, left);
        int i = turn * WARP + lane(), lefts_before = count_before_lane(lefts);
        if (i < tile.count)
            new_order[left ? next_left + lefts_before : next_right + (lane() - lefts_before)] = tile.rows[i];
        next_left += __popc(lefts);
        next_right += min(tile.count - turn * WARP, WARP) - __popc(lefts);
    }
}
