// The search for one node's best split. Cheap estimates only pass cuts over: whatever could win is scored by the
// `Scorer` of kernels/core/, and ranked by its rules of ties.
#pragma once
#include "simd.h"
#include "summary.h"

struct Split {
    double score = minus_infinity();
    u64 priority = 0;
    i64 rank = 0;  // its last bit sends missing values left
    int feature = -1;
    double cut = 0.0;             // values up to this one go left
    std::vector<int> categories;  // rising: those that go the other way than missing values

    bool missing_left() const { return rank & 1; }
    bool loses_to(double other_score, u64 other_priority, i64 other_rank) const {
        if (other_score != score) return other_score > score;
        return other_priority != priority ? other_priority < priority : other_rank < rank;
    }
};

// Some of a node's rows, such as those left of a cut.
struct Side {
    const double* targets;  // null if there are none
    double weight;
    int n_rows;
};

// One thread's part in a search.
template <class Criterion>
struct Search {
    Search(Fit& fit, int thread, const Node<Criterion>& node, Split& best)
        : fit(fit),
          thread(thread),
          scratch(*fit.scratch[thread]),
          node(node),
          best(best),
          needed(needed_after(best.score)) {}

    Scorer<Criterion> scorer(int feature) const { return {node.frontier, 0, feature}; }
    double needed_after(double score) const { return scorer(0).needed(score); }

    i64 score_cells() const { return (i64)node.dims().n_targets * (IS_DIVERGENCE<Criterion> ? 32 : 1); }
    void count_score() { fit.count_work(thread, score_cells()); }

    // Whether this is the best cut yet. If so, the caller fills in its `cut` or `categories`.
    bool offer(int feature, double score, i64 rank) {
        if (!(score >= best.score) || score == minus_infinity()) return false;
        u64 priority = feature_priority(node.path, feature);
        if (!best.loses_to(score, priority, rank)) return false;
        best.score = score, best.priority = priority, best.rank = rank, best.feature = feature;
        needed = needed_after(score);
        return true;
    }

    // Whether the cut could score so much, from the squared deviations of its target sums.
    template <class LeftSum>
    bool squares_reach(double wanted, double weight, LeftSum left) const {
        const double *means = node.means.data(), *weights = node.square_weights.data();
        auto square = [&](int target) {
            double deviation = left(target) - weight * means[target];
            return deviation * deviation * (IS_DIVERGENCE<Criterion> ? weights[target] : 1.0);
        };
        // Several sums at once, which a compiler may not make of one.
        double lanes[8] = {}, squares = 0.0;
        int target = 0, n_targets = node.dims().n_targets;
        for (; target + 8 <= n_targets; target += 8)
            for (int lane = 0; lane < 8; ++lane) lanes[lane] += square(target + lane);
        for (int lane = 0; target && lane < 4; ++lane) squares += lanes[lane] + lanes[lane + 4];
        for (; target < n_targets; ++target) squares += square(target);
        return squares * node.weight >= wanted * weight * (node.weight - weight);
    }

    // The same from the library's logarithm, where the squares are only a loose bound.
    template <class LeftSum>
    bool rough_score_reaches(double wanted, double weight, LeftSum left) const {
        if (!IS_DIVERGENCE<Criterion> || wanted <= 0.0) return true;
        double rough = 0.0;
        for (int target = 0; target < node.dims().n_targets; ++target) {
            if (node.sums[target] == 0.0) continue;
            Part side = {left(target), weight}, total = {node.sums[target], node.weight};
            double mean = node.means[target], offset = Criterion::offset(node.targets, 0, target);
            rough += Criterion::side_score(side, mean, offset) + Criterion::side_score(total.minus(side), mean, offset);
        }
        return rough >= wanted;
    }

    // The cut of a numeric feature that has `present` on the left, and `missing` on either side.
    void try_cut(int feature, Side present, Side missing, double cut) {
        try_cut(feature, present.n_rows, false, present.weight, present.n_rows, cut,
                [&](int t) { return present.targets[t]; });
        if (!missing.n_rows) return;
        try_cut(feature, present.n_rows, true, present.weight + missing.weight, present.n_rows + missing.n_rows, cut,
                [&](int target) { return present.targets[target] + missing.targets[target]; });
    }

    // Calls body(search, first, end) on runs of some items, such as features. Idle threads take part.
    template <class Body>
    void for_runs(int count, i64 cells, Body body, int most_runs = 1 << 16) {
        int n_runs = std::min(fit.n_parts(cells, 4), most_runs);
        if (n_runs == 1) return body(*this, 0, count);
        std::mutex mutex;
        fit.for_runs(thread, count, n_runs, [&](int first, int end, int own_thread) {
            std::unique_lock<std::mutex> lock(mutex);
            Split own = {best.score, best.priority, best.rank, best.feature, best.cut, {}};
            lock.unlock();
            Search search(fit, own_thread, node, own);
            body(search, first, end);
            lock.lock();
            if (best.loses_to(own.score, own.priority, own.rank)) best = std::move(own);
        });
        needed = needed_after(best.score);
    }

    Fit& fit;
    const int thread;
    Scratch& scratch;
    const Node<Criterion>& node;
    Split& best;
    double needed;  // an estimate or a bound below this cannot win

   private:
    template <class LeftSum>
    void try_cut(int feature, int n_present, bool missing_left, double weight, int n_rows, double cut, LeftSum left) {
        if (n_rows == node.n_rows || !squares_reach(needed, weight, left) || !rough_score_reaches(needed, weight, left))
            return;
        if (offer(feature, scorer(feature).score(n_rows, weight, left), numeric_rank(n_present, missing_left)))
            best.cut = cut;
    }
};
