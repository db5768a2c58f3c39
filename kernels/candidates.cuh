// The best cut that one warp found, and the order of ties.
#pragma once
#include "ties.cuh"
#include "warp.cuh"

// A cut of one feature. The last bit of `rank` sends missing values left.
struct Cut {
    double score;
    i64 rank;
    i64 key;

    __device__ static Cut none() { return {minus_infinity(), 0, 0}; }

    __device__ void consider(Cut other) {
        if (other.score > score || (other.score == score && other.rank < rank)) *this = other;
    }
};

// Among equal scores the fewest present rows on the left win, then missing on the right.
__device__ inline i64 numeric_rank(int present_left, bool missing_left) { return 2ll * present_left + missing_left; }

__device__ inline Cut warp_best(Cut cut) {
    for (int distance = WARP / 2; distance; distance /= 2)
        cut.consider({__shfl_xor_sync(ALL_LANES, cut.score, distance), __shfl_xor_sync(ALL_LANES, cut.rank, distance),
                      __shfl_xor_sync(ALL_LANES, cut.key, distance)});
    return cut;
}

struct Candidate {
    Cut cut;
    u64 priority;  // its low 32 bits are the feature
    i64 place;     // in the frontier; -1 if there is no cut

    __device__ bool beats(const Candidate& other) const {
        if (other.place < 0 || cut.score != other.cut.score) return other.place < 0 || cut.score > other.cut.score;
        return priority != other.priority ? priority < other.priority : cut.rank < other.cut.rank;
    }
};

__device__ inline void propose_nothing(Candidate* out) {
    if (lane() == 0) *out = {Cut::none(), 0, -1};
}

// `best` is the same in every lane.
__device__ inline void propose(Candidate* out, Cut best, int place, u64 path, int feature) {
    if (lane() == 0) *out = {best, feature_priority(path, feature), best.score > minus_infinity() ? place : -1};
}
