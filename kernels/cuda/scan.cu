// Scores the cut after every bin, and keeps each node's best.
#include "bin_cuts.cuh"

// One warp a pair.
extern "C" __global__ void __launch_bounds__(TASK_THREADS, TASK_BLOCKS)
    scan_edges(Frontier frontier, Histogram histogram, Candidate* candidates) {
    i64 pair = warp_number();
    if (pair >= histogram.pairs.count) return;
    int node = histogram.pairs.node(pair), feature = histogram.pairs.feature(pair);
    if (node < 0 || frontier.categorical[feature]) return propose_nothing(candidates + pair);
    Scorer<Criterion> scorer(frontier, node, feature);
    RunningSums<Criterion> bins(histogram, pair, scorer.dims);
    i64 ranges = histogram.first_range(pair);
    int n_missing = bins.rows_inside(bins.missing);
    Cut best = Cut::none();
    for (int bin = lane(); bin < bins.missing; bin += WARP)
        try_edge(best, scorer, bins, bin, n_missing, histogram.low + ranges, histogram.high + ranges);
    propose(candidates + pair, warp_best(best), frontier, node, feature);
}

// `n_made` is null if the host knows how many candidates there are. `winner` stays -1 for a node whose best split still
// stands.
extern "C" __global__ void find_best(const Candidate* candidates, i64 n_candidates, const int* n_made,
                                     const Candidate* best, int* winner) {
    if (n_made) n_candidates = min(n_candidates, (i64)*n_made);
    for (i64 number = thread_number(); number < n_candidates; number += n_threads()) {
        Candidate own = candidates[number];
        if (own.node < 0 || !own.beats(best[own.node])) continue;
        // No candidate changes while this runs, so swapping an index is enough.
        for (int seen = -1;;) {
            int holder = atomicCAS(winner + own.node, seen, (int)number);
            if (holder == seen || !own.beats(candidates[holder])) break;
            seen = holder;
        }
    }
}

// One thread a node. `sets` is null for numeric candidates, and `best_sets` if no feature is categorical.
extern "C" __global__ void keep_best(const Candidate* candidates, const u32* sets, i64 n_nodes, int* winner,
                                     Candidate* best, u32* best_sets) {
    i64 node = thread_number();
    if (node >= n_nodes || winner[node] < 0) return;
    i64 number = winner[node];
    winner[node] = -1;
    best[node] = candidates[number];
    for (int word = 0; best_sets && word < SET_WORDS; ++word)
        best_sets[node * SET_WORDS + word] = sets ? sets[number * SET_WORDS + word] : 0;
}
