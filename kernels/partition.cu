// Applies a level's splits in one pass. One warp a tile; owners are the split nodes.
#include "keys.cuh"
#include "tiles.cuh"

struct Splits {
    const int* feature;
    const i64* cut;
    const u8* missing_left;
    const u32* left_set;  // [splits, SET_WORDS]; null if no feature is categorical
};

struct Parted {
    i64 below;  // the keys that flank the cut
    i64 above;
    int n_left;
    int n_right;
    int n_missing;
    int unused;  // in place of padding
};

// Left rows fill a node's stretch of `new_order` from its start, and right rows from its end. Tiles land in
// any order, which no sum can see.
extern "C" __global__ void __launch_bounds__(TASK_THREADS, TASK_BLOCKS)
partition(Tiles tiles, Matrix X, const u8* categorical, Splits splits, int* new_order, Parted* parted) {
    if (warp_number() >= tiles.n_tiles) return;
    Tile tile = tiles.at(warp_number());
    int feature = splits.feature[tile.owner];
    i64 cut = splits.cut[tile.owner], below = EMPTY_HIGH, above = EMPTY_LOW;
    const u32* left_set = categorical[feature] ? splits.left_set + (i64)tile.owner * SET_WORDS : nullptr;
    u32 own_lefts = 0;
    int n_missing = 0;
    for (int turn = 0; turn * WARP + lane() < tile.count; ++turn) {
        i64 key = X.key(tile.rows[turn * WARP + lane()], feature);
        bool left = left_set ? set_has(left_set, category_of(key)) : key <= cut;
        if (key == MISSING_KEY) left = splits.missing_left[tile.owner], n_missing += 1;
        else if (left) below = max(below, key);
        else above = min(above, key);
        own_lefts |= (u32)left << turn;
    }
    int n_left = warp_sum(__popc(own_lefts)), n_right = tile.count - n_left, next_left = 0, next_right = 0;
    n_missing = warp_sum(n_missing), below = warp_max(below), above = warp_min(above);
    if (lane() == 0) {
        Parted* out = parted + tile.owner;
        next_left = tiles.start[tile.owner] + atomicAdd(&out->n_left, n_left);
        next_right = tiles.start[tile.owner] + (tiles.count[tile.owner] - atomicAdd(&out->n_right, n_right) - n_right);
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
