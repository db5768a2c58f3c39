// Split candidates and their total order, which no order of work can change.
#pragma once
#include "types.h"

// The hashes of gputree/backends/hashing.py.
constexpr u64 HASH_STEP = 0x9E3779B97F4A7C15ull;

PORTABLE u64 mix(u64 state) {
    state += HASH_STEP;
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9ull;
    state = (state ^ state >> 27) * 0x94D049BB133111EBull;
    return state ^ state >> 31;
}

PORTABLE u64 feature_hash(u64 path, int feature) { return mix(path + (feature + 1ull) * HASH_STEP); }

// The order of features at a node. Lower comes first.
PORTABLE u64 feature_priority(u64 path, int feature) { return feature_hash(path, feature) >> 32 << 32 | (u32)feature; }

// Among equal scores the fewest present rows on the left win, then missing on the right.
PORTABLE i64 numeric_rank(int present_left, bool missing_left) { return 2ll * present_left + missing_left; }

// A cut of one feature. The last bit of `rank` sends missing values left.
struct Cut {
    double score;
    i64 rank;
    i64 key;

    PORTABLE static Cut none() { return {minus_infinity(), 0, 0}; }

    PORTABLE void consider(Cut other) {
        if (other.score > score || (other.score == score && other.rank < rank)) *this = other;
    }
};

struct Candidate {
    Cut cut;
    u64 priority;  // its low 32 bits are the feature
    i64 node;      // its place in the frontier; -1 if there is no cut

    PORTABLE bool beats(const Candidate& other) const {
        if (other.node < 0 || cut.score != other.cut.score) return other.node < 0 || cut.score > other.cut.score;
        return priority != other.priority ? priority < other.priority : cut.rank < other.cut.rank;
    }
};
