// Searches by sorting: every cut of a small node, or every cut inside a small open bin. One warp a list.
#include "histograms.cuh"
#include "keys.cuh"
#include "sorted_list.cuh"
#include "spans.cuh"
#include "tiles.cuh"

struct RowItems {
    static constexpr bool ARE_ROWS = true;
    const Statistics& statistics;
    int node;

    __device__ int count(int) const { return 1; }
    __device__ Sum weight(int row) const { return statistics.weight(row, node); }
    __device__ Sum mass(int row, int slot) const { return statistics.mass(row, node, slot); }
};

// The rows of a small node that have no value, which the sort put last.
struct MissingRows {
    const RowItems& items;
    const int* rows;
    int count;
    Sum weight;

    template <class Amount>
    __device__ Sum total(Amount amount) const {
        Sum own = 0;
        for (int i = lane(); i < count; i += WARP) own += amount(rows[i]);
        return count ? warp_sum(own) : 0;
    }
    __device__ Sum mass(int slot) const { return total([&](int row) { return items.mass(row, slot); }); }
};

// What a histogram holds left of one bin.
struct BinsBefore {
    const Line& line;
    int bin;
    bool missing_left;
    int count;
    Sum weight;

    __device__ Sum mass(int slot) const { return line.left(slot, bin - 1, missing_left); }
};

// Considers the cuts after the first `n_cuts` rows. `n_missing` of the rows in `start` are missing values.
template <class Start>
__device__ inline void try_cuts(Cut& best, SortedList& list, int n_cuts, const Scorer& scorer, const RowItems& items,
                                const Start& start, int n_missing) {
    list.score_cuts(n_cuts, scorer, items, start, [&](int i) { return list.key[i] != list.key[i + 1]; });
    for (int i = lane(); i < n_cuts; i += WARP)
        best.consider({list.score[i], numeric_rank(list.left_count[i] - n_missing, n_missing > 0), list.key[i]});
}

// `tiles` has one tile an owner, and `places` names them. With `by_code`, codes stand for the values.
extern "C" __global__ void __launch_bounds__(TASK_THREADS, TASK_BLOCKS)
sort_nodes(Tiles tiles, const int* places, const int* features, int n_listed, Matrix X, Codes codes, bool by_code,
           Frontier frontier, Statistics statistics, Candidate* candidates) {
    __shared__ SortedList lists[WARPS_PER_BLOCK];
    i64 number = warp_number(), owner = number / n_listed;
    if (owner >= tiles.n_owners) return;
    int place = places[owner], feature = features[number % n_listed], count = tiles.count[owner];
    if (!frontier.may_use(place, feature)) return propose_nothing(candidates + number);
    SortedList& list = lists[warp_in_block()];
    int n_missing = 0;
    for (int i = lane(); i - lane() < count; i += WARP) {
        i64 key = 0;
        if (i < count) {
            int row = list.item[i] = tiles.order[tiles.start[owner] + i];
            key = by_code ? codes.at(row, feature) : X.key(row, feature);
            if (by_code && key == MISSING_CODE) key = MISSING_KEY;
            list.key[i] = key;
        }
        n_missing += __popc(__ballot_sync(ALL_LANES, key == MISSING_KEY));
    }
    list.sort(count);
    if (list.key[0] == list.key[count - 1]) return propose_nothing(candidates + number);

    Scorer scorer(frontier, statistics.layout, place, feature);
    RowItems items = {statistics, frontier.node[place]};
    int n_present = count - n_missing;
    Cut best = Cut::none();
    for (int missing_left = 0; missing_left <= (n_missing > 0); ++missing_left) {
        MissingRows start = {items, list.item + n_present, missing_left * n_missing, 0};
        start.weight = start.total([&](int row) { return items.weight(row); });
        // With missing values on the right, the last present row has a cut after it too.
        try_cuts(best, list, n_present - (missing_left || !n_missing), scorer, items, start, start.count);
    }
    propose(candidates + number, warp_best(best), place, frontier.path[place], feature);
}

extern "C" __global__ void __launch_bounds__(TASK_THREADS, TASK_BLOCKS)
sort_spans(const Span* spans, int n_spans, const int* members, Histograms histograms, Matrix X, Frontier frontier,
           Statistics statistics, Candidate* candidates) {
    __shared__ SortedList lists[WARPS_PER_BLOCK];
    i64 number = warp_number();
    if (number >= n_spans) return;
    Span span = spans[number];
    if (span.large >= 0) return propose_nothing(candidates + number);
    int place = histograms.place(span.line), feature = histograms.feature(span.line);
    SortedList& list = lists[warp_in_block()];
    for (int i = lane(); i < span.count; i += WARP) {
        list.item[i] = members[span.first_member + i];
        list.key[i] = X.key(list.item[i], feature);
    }
    list.sort(span.count);

    Line line = histograms.at(span.line, statistics.layout);
    Scorer scorer(frontier, statistics.layout, place, feature);
    RowItems items = {statistics, frontier.node[place]};
    int n_before = line.count_through(span.bin - 1), n_missing = line.count_inside(MISSING_CODE);
    Cut best = Cut::none();
    for (int missing_left = 0; missing_left <= (n_missing > 0); ++missing_left) {
        BinsBefore start = {line, span.bin, missing_left == 1, n_before + missing_left * n_missing,
                            line.left_weight(span.bin - 1, missing_left)};
        try_cuts(best, list, span.count - 1, scorer, items, start, missing_left * n_missing);
    }
    propose(candidates + number, warp_best(best), place, frontier.path[place], feature);
}
