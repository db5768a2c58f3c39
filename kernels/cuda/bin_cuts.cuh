// What a histogram tells of one bin: the score of the cut after it, and whether it could hide a better one.
// `low` and `high` are the ranges of the pair's bins.
#pragma once
#include "candidates.cuh"

__device__ inline void try_edge(Cut& best, const Scorer<Criterion>& scorer, const RunningSums<Criterion>& bins, int bin,
                                int n_missing, const i64* low, const i64* high) {
    int n_present = bins.rows_through(bin);
    if (n_present == bins.rows_through(bin - 1)) return;
    i64 key = high[bin];
    // The first bin of a finer histogram stands for the rows before it, and has no range.
    if (key < low[bin]) return;
    for (int missing_left = 0; missing_left <= (n_missing > 0); ++missing_left) {
        double score = scorer.score(n_present + missing_left * n_missing, bins.left_weight(bin, missing_left),
                                    [&](int target) { return bins.left(target, bin, missing_left); });
        best.consider({score, numeric_rank(n_present, missing_left), key});
    }
}

// The bin's rows if it is open, else 0.
__device__ inline int open_rows(const Scorer<Criterion>& scorer, const RunningSums<Criterion>& bins, int bin,
                                int n_missing, const i64* low, const i64* high, double needed) {
    // A bin of one value, as that of a category is, hides nothing.
    int n_rows = bin < bins.missing && low[bin] < high[bin] ? bins.rows_inside(bin) : 0;
    for (int missing_left = 0; n_rows > 1 && missing_left <= (n_missing > 0); ++missing_left) {
        int before = bins.rows_through(bin - 1) + missing_left * n_missing;
        BinView<Criterion> view = {bins, bin, missing_left != 0};
        // A cut inside leaves at least one of the bin's rows on each side.
        if (scorer.leaves_allow(before + n_rows, scorer.n_rows - before, bins.left_weight(bin, missing_left),
                                scorer.weight - bins.left_weight(bin - 1, missing_left), 1) &&
            scorer.could_reach(needed, view) && scorer.bound(view) >= needed)
            return n_rows;
    }
    return 0;
}
