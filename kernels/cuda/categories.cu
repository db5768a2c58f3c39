// Searches sets of categories. Missing values count as one more category, the last. One warp a pair.
#include "../core/keys.h"
#include "sorted_list.cuh"

constexpr int MAX_ENUMERATED_CATEGORIES = 8;

struct Categories {
    static constexpr bool ARE_ROWS = false;
    const RunningSums<Criterion>& bins;

    __device__ int n_rows(int code) const { return code <= bins.missing ? bins.rows_inside(code) : 0; }
    __device__ Sum weight(int code) const { return bins.weight_inside(code); }
    __device__ Sum target(int code, int target) const { return bins.inside(target, code); }
};

// Lists the codes that the node has, in rising order, and gives their number.
__device__ inline int list_categories(SortedList& list, const Categories& categories) {
    int count = 0;
    for (int code = lane(); code - lane() <= categories.bins.missing; code += WARP) {
        bool present = categories.n_rows(code) > 0;
        u32 votes = __ballot_sync(ALL_LANES, present);
        if (present) list.item[count + count_before_lane(votes)] = code;
        count += __popc(votes);
    }
    __syncwarp();
    return count;
}

// Every way to part the categories, with the last one on the right. Here and below a cut's key is its left rows.
__device__ inline Cut try_subsets(const SortedList& list, int count, const Categories& categories,
                                  const Scorer<Criterion>& scorer) {
    Cut best = Cut::none();
    for (int subset = 1 + lane(); subset < 1 << (count - 1); subset += WARP) {
        auto total = [&](auto amount) {
            Sum sum = 0;
            for (int rest = subset; rest; rest &= rest - 1) sum += amount(list.item[__ffs(rest) - 1]);
            return sum;
        };
        int n_rows = total([&](int code) { return categories.n_rows(code); });
        double score = scorer.score(n_rows, total([&](int code) { return categories.weight(code); }), [&](int target) {
            return total([&](int code) { return categories.target(code, target); });
        });
        best.consider({score, subset, n_rows});
    }
    return warp_best(best);
}

__device__ inline void sort_by_mean(SortedList& list, int count, const Categories& categories, int target) {
    __syncwarp();
    for (int i = lane(); i < count; i += WARP)
        list.key[i] = key_of((double)categories.target(list.item[i], target) / (double)categories.weight(list.item[i]));
    list.sort(count);
}

// Every prefix of the categories in rising order of one target's mean, for each target in turn.
__device__ inline Cut try_orders(SortedList& list, int count, const Categories& categories,
                                 const Scorer<Criterion>& scorer) {
    Cut best = Cut::none();
    for (int target = 0; target < scorer.dims.n_targets; ++target) {
        if (scorer.sums[target] == 0.0) continue;
        sort_by_mean(list, count, categories, target);
        list.score_cuts(count - 1, scorer, categories, NothingBefore{0, 0}, [](int) { return true; });
        for (int i = lane(); i < count - 1; i += WARP)
            best.consider({list.score[i], (i64)target * MAX_BINS + i, list.left_rows[i]});
    }
    return warp_best(best);
}

// `sets` is [pairs, SET_WORDS]: the categories that go the other way than missing values.
extern "C" __global__ void __launch_bounds__(TASK_THREADS, TASK_BLOCKS)
    scan_categories(Frontier frontier, Histogram histogram, u32* sets, Candidate* candidates) {
    __shared__ SortedList lists[WARPS_PER_BLOCK];
    __shared__ bool sides[WARPS_PER_BLOCK][MAX_BINS];
    i64 pair = warp_number();
    if (pair >= histogram.pairs.count) return;
    int node = histogram.pairs.node(pair), feature = histogram.pairs.feature(pair);
    if (node < 0 || !frontier.categorical[feature]) return propose_nothing(candidates + pair);
    SortedList& list = lists[warp_in_block()];
    Scorer<Criterion> scorer(frontier, node, feature);
    RunningSums<Criterion> bins(histogram, pair, scorer.dims);
    Categories categories = {bins};
    int count = list_categories(list, categories);
    bool enumerated = count <= MAX_ENUMERATED_CATEGORIES;
    Cut best = enumerated ? try_subsets(list, count, categories, scorer) : try_orders(list, count, categories, scorer);
    if (best.score == minus_infinity()) return propose_nothing(candidates + pair);

    if (!enumerated) sort_by_mean(list, count, categories, best.rank / MAX_BINS);
    bool* goes_left = sides[warp_in_block()];
    for (int i = lane(); i < count; i += WARP)
        goes_left[list.item[i]] = enumerated ? best.rank >> i & 1 : i <= best.rank % MAX_BINS;
    __syncwarp();
    bool missing_left = categories.n_rows(bins.missing) ? goes_left[bins.missing] : 2 * best.key > scorer.n_rows;
    for (int code = lane(); code < MAX_BINS; code += WARP) {
        u32 votes = __ballot_sync(ALL_LANES, categories.n_rows(code) && goes_left[code] != missing_left);
        if (lane() == 0) sets[pair * SET_WORDS + code / WARP] = votes;
    }
    propose(candidates + pair, {best.score, 2 * best.rank + missing_left, 0}, frontier, node, feature);
}
