// Looks inside bins. A large open bin gets a finer histogram; a small one is sorted, and so is a small node.
#include "../core/keys.h"
#include "open_bins.cuh"
#include "sorted_list.cuh"
#include "tiles.cuh"

// One warp an open pair. A finer histogram starts with the sums before its bin in its first, and those of missing
// values in its last, so that it is scanned exactly as a node's is.
extern "C" __global__ void __launch_bounds__(TASK_THREADS, TASK_BLOCKS)
    list_open_bins(Dimensions dims, Histogram histogram, const u32* open_sets, const PairStart* starts, i64 n_starts,
                   i64 small_bin_rows, OpenBin* open_bins, Histogram finer) {
    if (warp_number() >= n_starts) return;
    PairStart next = starts[warp_number()];
    RunningSums<Criterion> bins(histogram, next.pair, dims);
    for (int bin = lane(); bin - lane() < bins.missing; bin += WARP) {
        u32 votes = open_sets[(i64)next.pair * SET_WORDS + bin / WARP];
        if (!votes) continue;
        int n_rows = votes >> lane() & 1 ? bins.rows_inside(bin) : 0, is_large = n_rows > small_bin_rows;
        int small_rows = is_large ? 0 : n_rows;
        int first_member = running_sum(small_rows, next.first_member) - small_rows;
        int large = running_sum(is_large, next.first_large) - 1;
        int number = next.first_open + count_before_lane(votes);
        next.first_open += __popc(votes);
        if (!n_rows) continue;
        i64 range = histogram.first_range(next.pair) + bin, low = histogram.low[range], high = histogram.high[range];
        int shift = 64 - __clzll(((u64)high - (u64)low) / (MAX_BINS - 2));
        open_bins[number] = {low, high, next.pair, bin, n_rows, first_member, is_large ? large : -1, shift};
        for (int index = 0; is_large && index < dims.n_bin_sums; ++index) {
            Sum* run = (Sum*)finer.sums + index * finer.n_bins + (i64)large * MAX_BINS;
            run[0] = bins.through(index, bin - 1);
            run[MAX_BINS - 1] = bins.inside(index, bins.missing);
        }
    }
}

// Gathers the rows of open bins: into lists for those that will be sorted, into finer histograms for the rest.
// One warp a tile; the tiles' nodes are those of the passes.
extern "C" __global__ void __launch_bounds__(TASK_THREADS, TASK_BLOCKS)
    collect(Tiles tiles, Matrix X, Targets targets, const Pass* passes, const OpenBin* open_bins, Histogram finer,
            int* n_members, int* members) {
    if (warp_number() >= tiles.n_tiles) return;
    Tile tile = tiles.at(warp_number());
    Pass pass = passes[tile.node];
    int last_open = pass.first_open + pass.n_open - 1;
    i64 lowest = open_bins[pass.first_open].low, highest = open_bins[last_open].high;
    for (int i = lane(); i < tile.count; i += WARP) {
        int row = tile.rows[i];
        i64 key = X.key(row, pass.feature);
        if (key < lowest || key > highest) continue;
        int number = pass.first_open;
        for (int last = last_open; number < last;) {
            int middle = number + (last - number) / 2;
            if (open_bins[middle].high < key) number = middle + 1;
            else last = middle;
        }
        OpenBin open = open_bins[number];
        if (key < open.low) continue;
        if (open.large < 0) {
            members[open.first_member + atomicAdd(n_members + number, 1)] = row;
            continue;
        }
        i64 bin = (i64)open.large * MAX_BINS + 1 + (i64)(((u64)key - (u64)open.low) >> open.shift);
        lower_to(finer.low + bin, key);
        raise_to(finer.high + bin, key);
        Criterion::bin_increments(targets, row, pass.node, [&](int index, Sum amount) {
            atomicAdd((Sum*)finer.sums + index * finer.n_bins + bin, amount);
        });
    }
}

struct SortedRows {
    static constexpr bool ARE_ROWS = true;
    const Targets& targets;
    int node;

    __device__ int n_rows(int) const { return 1; }
    __device__ Sum weight(int row) const { return Criterion::row_weight(targets, row, node); }
    __device__ Sum target(int row, int target) const { return Criterion::row_target(targets, row, node, target); }
};

// The rows of a small node that have no value, which the sort put last.
struct MissingRows {
    const SortedRows& items;
    const int* rows;
    int n_rows;
    Sum weight;

    template <class Amount>
    __device__ Sum total(Amount amount) const {
        Sum own = 0;
        for (int i = lane(); i < n_rows; i += WARP) own += amount(rows[i]);
        return n_rows ? warp_sum(own) : 0;
    }
    __device__ Sum target(int target) const {
        return total([&](int row) { return items.target(row, target); });
    }
};

// What a histogram holds left of one bin.
struct BinsBefore {
    const RunningSums<Criterion>& bins;
    int bin;
    bool missing_left;
    int n_rows;
    Sum weight;

    __device__ Sum target(int target) const { return bins.left(target, bin - 1, missing_left); }
};

// Considers the cuts after the first `n_cuts` rows. `n_missing` of the rows in `start` are missing values.
template <class Start>
__device__ inline void try_cuts(Cut& best, SortedList& list, int n_cuts, const Scorer<Criterion>& scorer,
                                const SortedRows& items, const Start& start, int n_missing) {
    list.score_cuts(n_cuts, scorer, items, start, [&](int i) { return list.key[i] != list.key[i + 1]; });
    for (int i = lane(); i < n_cuts; i += WARP)
        best.consider({list.score[i], numeric_rank(list.left_rows[i] - n_missing, n_missing > 0), list.key[i]});
}

// One warp an open bin.
extern "C" __global__ void __launch_bounds__(TASK_THREADS, TASK_BLOCKS)
    sort_bins(Frontier frontier, Histogram histogram, Matrix X, const OpenBin* open_bins, i64 n_open,
              const int* members, Candidate* candidates) {
    __shared__ SortedList lists[WARPS_PER_BLOCK];
    i64 number = warp_number();
    if (number >= n_open) return;
    OpenBin open = open_bins[number];
    if (open.large >= 0) return propose_nothing(candidates + number);
    int node = histogram.pairs.node(open.pair), feature = histogram.pairs.feature(open.pair);
    SortedList& list = lists[warp_in_block()];
    for (int i = lane(); i < open.n_rows; i += WARP) {
        list.item[i] = members[open.first_member + i];
        list.key[i] = X.key(list.item[i], feature);
    }
    list.sort(open.n_rows);

    Scorer<Criterion> scorer(frontier, node, feature);
    RunningSums<Criterion> bins(histogram, open.pair, scorer.dims);
    SortedRows items = {frontier.targets, node};
    int n_before = bins.rows_through(open.bin - 1), n_missing = bins.rows_inside(bins.missing);
    Cut best = Cut::none();
    for (int missing_left = 0; missing_left <= (n_missing > 0); ++missing_left) {
        BinsBefore start = {bins, open.bin, missing_left == 1, n_before + missing_left * n_missing,
                            bins.left_weight(open.bin - 1, missing_left)};
        try_cuts(best, list, open.n_rows - 1, scorer, items, start, missing_left * n_missing);
    }
    propose(candidates + number, warp_best(best), frontier, node, feature);
}

// One warp a pair; `tiles` lists the pairs' nodes. With `by_edge`, the edge of its bin stands for each value.
extern "C" __global__ void __launch_bounds__(TASK_THREADS, TASK_BLOCKS)
    sort_nodes(Frontier frontier, Tiles tiles, Pairs pairs, Matrix X, Codes codes, bool by_edge,
               Candidate* candidates) {
    __shared__ SortedList lists[WARPS_PER_BLOCK];
    i64 pair = warp_number(), listed = pair / pairs.per_node;
    if (pair >= pairs.count) return;
    int node = pairs.node(pair), feature = pairs.feature(pair), n_rows = tiles.count[listed];
    if (frontier.categorical[feature]) return propose_nothing(candidates + pair);
    SortedList& list = lists[warp_in_block()];
    int n_missing = 0;
    for (int i = lane(); i - lane() < n_rows; i += WARP) {
        i64 key = 0;
        if (i < n_rows) {
            int row = list.item[i] = tiles.order[tiles.start[listed] + i];
            key = list.key[i] = by_edge ? codes.edge(row, feature) : X.key(row, feature);
        }
        n_missing += __popc(__ballot_sync(ALL_LANES, key == MISSING_KEY));
    }
    list.sort(n_rows);
    if (list.key[0] == list.key[n_rows - 1]) return propose_nothing(candidates + pair);

    Scorer<Criterion> scorer(frontier, node, feature);
    SortedRows items = {frontier.targets, node};
    int n_present = n_rows - n_missing;
    Cut best = Cut::none();
    for (int missing_left = 0; missing_left <= (n_missing > 0); ++missing_left) {
        MissingRows start = {items, list.item + n_present, missing_left * n_missing, 0};
        start.weight = start.total([&](int row) { return items.weight(row); });
        // With missing values on the right, the last present row has a cut after it too.
        try_cuts(best, list, n_present - (missing_left || !n_missing), scorer, items, start, start.n_rows);
    }
    propose(candidates + pair, warp_best(best), frontier, node, feature);
}
