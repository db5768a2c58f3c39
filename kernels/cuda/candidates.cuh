// Each warp that searches proposes one candidate. `Criterion` is named when a file is compiled.
#pragma once
#include "../core/scorer.h"
#include "../core/ties.h"
#include "warp.cuh"

using Sum = Criterion::Sum;

__device__ inline Cut warp_best(Cut cut) {
    for (int distance = WARP / 2; distance; distance /= 2)
        cut.consider({__shfl_xor_sync(ALL_LANES, cut.score, distance), __shfl_xor_sync(ALL_LANES, cut.rank, distance),
                      __shfl_xor_sync(ALL_LANES, cut.key, distance)});
    return cut;
}

__device__ inline void propose_nothing(Candidate* out) {
    if (lane() == 0) *out = {Cut::none(), 0, -1};
}

// `best` is the same in every lane.
__device__ inline void propose(Candidate* out, Cut best, const Frontier& frontier, int node, int feature) {
    if (lane() == 0)
        *out = {best, feature_priority(frontier.path[node], feature), best.score > minus_infinity() ? node : -1};
}
