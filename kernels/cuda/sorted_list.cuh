// A list of rows or categories is sorted, and a warp scores the cut after each.
#pragma once
#include "candidates.cuh"
#include "sort.cuh"

constexpr int MAX_SORTED = 256;

// Short enough for shared memory.
struct ShortList {
    i64 key[MAX_SORTED];
    int item[MAX_SORTED];
    // Of the cut after each item. Entry i belongs to lane i % WARP, so these need no barrier.
    double score[MAX_SORTED];
    Sum left_weight[MAX_SORTED];
    int left_rows[MAX_SORTED];
};

// The same in global memory, with an entry for each bin of a histogram.
struct WideList {
    i64* key;
    int* item;
    double* score;
    u64* left_weight;
    int* left_rows;
};

template <class Arrays>
struct Sorted : Arrays {
    using Arrays::item;
    using Arrays::key;
    using Arrays::left_rows;
    using Arrays::left_weight;
    using Arrays::score;

    template <class Team = OneWarp>
    __device__ void sort(int length) {
        auto order_pair = [this](int i, int j) {
            i64 first = key[i], second = key[j];
            int first_item = item[i], second_item = item[j];
            if (first < second || (first == second && first_item < second_item)) return;
            key[i] = second, key[j] = first;
            item[i] = second_item, item[j] = first_item;
        };
        sort_network<Team>(length, order_pair);
    }

    // Calls use(i, sum) with `carry` plus the amounts of the items up to i.
    template <class T, class Amount, class Use>
    __device__ void scan(int length, T carry, Amount amount, Use use) const {
        for (int i = lane(); i - lane() < length; i += WARP) {
            T sum = running_sum(i < length ? (T)amount(item[i]) : (T)0, carry);
            if (i < length) use(i, sum);
        }
    }

    // Fills `score` and `left_rows` for the first `length` items. `items` gives each one's rows, weight
    // and target sums, `start` gives those of what lies left of them all, and `may_cut(i)` says where a cut can fall.
    template <class Items, class Start, class MayCut>
    __device__ void score_cuts(int length, const Scorer<Criterion>& scorer, const Items& items, const Start& start,
                               MayCut may_cut) {
        if (Items::ARE_ROWS) {
            for (int i = lane(); i < length; i += WARP) left_rows[i] = start.n_rows + i + 1;
        } else {
            scan(
                length, start.n_rows, [&](int item) { return items.n_rows(item); },
                [&](int i, int sum) { left_rows[i] = sum; });
        }
        if (!Criterion::COUNTING && scorer.dims.weighted) {
            scan(
                length, start.weight, [&](int item) { return items.weight(item); },
                [&](int i, Sum sum) { left_weight[i] = sum; });
        } else {
            for (int i = lane(); i < length; i += WARP) left_weight[i] = left_rows[i];
        }
        for (int i = lane(); i < length; i += WARP)
            score[i] = may_cut(i) && scorer.allows(left_rows[i], left_weight[i]) ? 0.0 : minus_infinity();
        for (int target = 0; target < scorer.dims.n_targets; ++target) {
            if (scorer.skips(target)) continue;
            scan(
                length, start.target(target), [&](int item) { return items.target(item, target); },
                [&](int i, Sum sum) {
                    if (score[i] > minus_infinity())
                        score[i] += scorer.term(target, {(double)sum, (double)left_weight[i]});
                });
        }
        for (int i = lane(); i < length; i += WARP)
            if (score[i] > minus_infinity()) score[i] = scorer.finish(score[i], left_weight[i]);
    }
};

using SortedList = Sorted<ShortList>;

struct NothingBefore {
    int n_rows;
    Sum weight;

    __device__ Sum target(int) const { return 0; }
};
