// Each feature's range in a node, and codes for the random splitter. One warp a tile, one lane a feature.
#include "keys.cuh"
#include "tiles.cuh"

// The outputs are [owners, features].
extern "C" __global__ void __launch_bounds__(TASK_THREADS, TASK_BLOCKS)
ranges(Tiles tiles, Matrix X, int n_features, i64* low, i64* high, int* has_missing) {
    if (warp_number() >= tiles.n_tiles) return;
    Tile tile = tiles.at(warp_number());
    for (int feature = lane(); feature < n_features; feature += WARP) {
        i64 least = EMPTY_LOW, greatest = EMPTY_HIGH, cell = (i64)tile.owner * n_features + feature;
        bool missing = false;
        for (int i = 0; i < tile.count; ++i) {
            i64 key = X.key(tile.rows[i], feature);
            if (key == MISSING_KEY) missing = true;
            else least = min(least, key), greatest = max(greatest, key);
        }
        lower_to(low + cell, least);
        raise_to(high + cell, greatest);
        if (missing) atomicOr(has_missing + cell, 1);
    }
}

// `cuts` is [owners, features].
extern "C" __global__ void __launch_bounds__(TASK_THREADS, TASK_BLOCKS)
recode(Tiles tiles, Matrix X, const u8* categorical, const i64* cuts, Codes codes) {
    if (warp_number() >= tiles.n_tiles) return;
    Tile tile = tiles.at(warp_number());
    for (int feature = lane(); feature < codes.n_features; feature += WARP) {
        i64 cut = cuts[(i64)tile.owner * codes.n_features + feature];
        for (int i = 0; i < tile.count && !categorical[feature]; ++i) {
            i64 key = X.key(tile.rows[i], feature);
            codes.at(tile.rows[i], feature) = key == MISSING_KEY ? MISSING_CODE : key > cut;
        }
    }
}
