// Scores the cut after every bin, keeps each node's best, and finds the bins that could hide a better one.
#include "candidates.cuh"
#include "open_bins.cuh"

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
    for (int bin = lane(); bin < bins.missing; bin += WARP) {
        int n_present = bins.rows_through(bin);
        if (n_present == bins.rows_through(bin - 1)) continue;
        i64 key = histogram.high[ranges + bin];
        // The first bin of a finer histogram stands for the rows before it, and has no range.
        if (key < histogram.low[ranges + bin]) continue;
        for (int missing_left = 0; missing_left <= (n_missing > 0); ++missing_left) {
            double score = scorer.score(n_present + missing_left * n_missing, bins.left_weight(bin, missing_left),
                                        [&](int target) { return bins.left(target, bin, missing_left); });
            best.consider({score, numeric_rank(n_present, missing_left), key});
        }
    }
    propose(candidates + pair, warp_best(best), frontier, node, feature);
}

// One thread a candidate. `winner` stays -1 for a node whose best split still stands.
extern "C" __global__ void find_best(const Candidate* candidates, i64 n_candidates, const Candidate* best,
                                     int* winner) {
    i64 number = thread_number();
    if (number >= n_candidates) return;
    Candidate own = candidates[number];
    if (own.node < 0 || !own.beats(best[own.node])) return;
    // No candidate changes while this runs, so swapping an index is enough.
    for (int seen = -1;;) {
        int holder = atomicCAS(winner + own.node, seen, (int)number);
        if (holder == seen || !own.beats(candidates[holder])) return;
        seen = holder;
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

__device__ inline bool is_open(const Scorer<Criterion>& scorer, const RunningSums<Criterion>& bins, int bin, int n_rows,
                               int n_missing, double needed) {
    for (int missing_left = 0; missing_left <= (n_missing > 0); ++missing_left) {
        int before = bins.rows_through(bin - 1) + missing_left * n_missing;
        BinView<Criterion> view = {bins, bin, missing_left != 0};
        // A cut inside leaves at least one of the bin's rows on each side.
        if (scorer.leaves_allow(before + n_rows, scorer.n_rows - before, bins.left_weight(bin, missing_left),
                                scorer.weight - bins.left_weight(bin - 1, missing_left), 1) &&
            scorer.could_reach(needed, view) && scorer.bound(view) >= needed)
            return true;
    }
    return false;
}

// One warp a pair. `open_sets` is [pairs, SET_WORDS], of which each pair fills the words that its bins need.
extern "C" __global__ void __launch_bounds__(TASK_THREADS, TASK_BLOCKS)
    find_open_bins(Frontier frontier, Histogram histogram, const Candidate* best, i64 small_bin_rows, u32* open_sets,
                   OpenPair* open_pairs, int* n_open_pairs) {
    i64 pair = warp_number();
    if (pair >= histogram.pairs.count) return;
    int node = histogram.pairs.node(pair), feature = histogram.pairs.feature(pair);
    if (node < 0) return;
    Scorer<Criterion> scorer(frontier, node, feature);
    RunningSums<Criterion> bins(histogram, pair, scorer.dims);
    double needed = best[node].node < 0 ? 0.0 : scorer.needed(best[node].cut.score);
    i64 ranges = histogram.first_range(pair);
    int n_missing = bins.rows_inside(bins.missing), n_open = 0, n_large = 0, small_rows = 0;
    for (int bin = lane(); bin - lane() < bins.missing; bin += WARP) {
        // A bin of one value, as that of a category is, hides nothing.
        bool divisible = bin < bins.missing && histogram.low[ranges + bin] < histogram.high[ranges + bin];
        int n_rows = divisible ? bins.rows_inside(bin) : 0;
        bool open = n_rows > 1 && is_open(scorer, bins, bin, n_rows, n_missing, needed);
        u32 votes = __ballot_sync(ALL_LANES, open);
        if (lane() == 0) open_sets[pair * SET_WORDS + bin / WARP] = votes;
        n_open += __popc(votes);
        if (open && n_rows > small_bin_rows) n_large += 1;
        else if (open) small_rows += n_rows;
    }
    if (!n_open) return;
    n_large = warp_sum(n_large), small_rows = warp_sum(small_rows);
    if (lane() == 0) open_pairs[atomicAdd(n_open_pairs, 1)] = {(int)pair, node, feature, n_open, n_large, small_rows};
}
