// The score of a cut under the rules of its node, and the bound inside a bin.
#pragma once
#include "histogram.h"
#include "scores.h"

// The nodes being searched, in fixed point. A node is named by its place here.
struct Frontier {
    Targets targets;
    const int* n_rows;
    const double* target_sums;  // [nodes, targets]
    const double* weight;
    const u64* path;
    const double* margin;
    const u8* categorical;  // [features]
    // These four are null where they do not bind.
    const double* min_leaf_weight;
    const double* lower;
    const double* upper;
    const i8* monotonic;  // [features]
    int min_samples_leaf;
};

// Candidates and bins within this share of the best score stay in the running.
constexpr double RELATIVE_MARGIN = 1e-9;

// Scores cuts of one feature in one node. A cut that is not allowed scores minus infinity.
template <class Criterion>
struct Scorer {
    const Frontier& frontier;
    const Dimensions& dims;
    const double* sums;
    double weight;
    int n_rows;
    int node;
    int direction;

    PORTABLE Scorer(const Frontier& frontier, int node, int feature)
        : frontier(frontier),
          dims(frontier.targets.dims),
          sums(frontier.target_sums + (i64)node * dims.n_targets),
          weight(frontier.weight[node]),
          n_rows(frontier.n_rows[node]),
          node(node),
          direction(frontier.monotonic ? frontier.monotonic[feature] : 0) {}

    // A class that the node lacks adds nothing. An output that sums to zero may still forbid the cut.
    PORTABLE bool skips(int target) const { return !Criterion::IS_REGRESSION && sums[target] == 0.0; }

    PORTABLE double offset(int target) const { return Criterion::offset(frontier.targets, node, target); }

    // Whether the sides are large enough, with `spare` rows each to give.
    PORTABLE bool leaves_allow(int left_rows, int right_rows, double left_weight, double right_weight,
                               int spare) const {
        if ((left_rows < right_rows ? left_rows : right_rows) - spare < frontier.min_samples_leaf) return false;
        return !frontier.min_leaf_weight || lesser(left_weight, right_weight) >= frontier.min_leaf_weight[node];
    }

    PORTABLE bool allows(int left_rows, double left_weight) const {
        return leaves_allow(left_rows, n_rows - left_rows, left_weight, weight - left_weight, 0);
    }

    PORTABLE bool is_monotonic(Part left, Part right) const {
        double left_mean = left.target / left.weight, right_mean = right.target / right.weight;
        return (left_mean - right_mean) * direction <= 0.0 && lesser(left_mean, right_mean) >= frontier.lower[node] &&
               greater(left_mean, right_mean) <= frontier.upper[node];
    }

    PORTABLE double term(int target, Part left) const {
        Part total = {sums[target], weight};
        if (direction && target == dims.n_targets - 1 && !is_monotonic(left, total.minus(left)))
            return minus_infinity();
        return Criterion::term(left, total, offset(target));
    }

    PORTABLE double finish(double terms, double left_weight) const {
        return Criterion::finish(terms, left_weight, weight);
    }

    // `left_sum(target)` gives each target's sum on the left.
    template <class LeftSum>
    PORTABLE double score(int left_rows, double left_weight, LeftSum left_sum) const {
        if (!allows(left_rows, left_weight)) return minus_infinity();
        double terms = 0.0;
        for (int target = 0; target < dims.n_targets; ++target)
            if (!skips(target)) terms += term(target, {(double)left_sum(target), left_weight});
        return finish(terms, left_weight);
    }

    // Given the node's best score, a bound below this cannot win.
    PORTABLE double needed(double best) const {
        return greater(best * (1.0 - RELATIVE_MARGIN) - frontier.margin[node], 0.0);
    }

    // A loose, cheap test, from the furthest that each target's sum can stray from its expected value.
    // `bin` is a `BinView`, or has its methods.
    template <class Bin>
    PORTABLE bool could_reach(double needed, const Bin& bin) const {
        double before = bin.weight_before(), inside = bin.weight_inside(), squares = 0.0;
        for (int target = 0; target < dims.n_targets; ++target) {
            if (sums[target] == 0.0) continue;
            double mean = sums[target] / weight, start = bin.before(target) - before * mean;
            double end = start + (bin.inside(target) - inside * mean), rise = most_excess(bin, target, mean);
            double furthest = greater(start + rise, rise - end);
            squares += Criterion::weigh_square(furthest * furthest, mean, offset(target));
        }
        double balance = lesser(before * (weight - before), (before + inside) * (weight - before - inside));
        return squares * weight >= needed * balance;
    }

    // The most that any cut inside a bin can score. The part of the bin that goes left lies within a polygon. Each
    // target's term is convex, so it peaks at a corner, and the peaks add up to a bound.
    template <class Bin>
    PORTABLE double bound(const Bin& bin) const {
        double before_weight = bin.weight_before(), inside_weight = bin.weight_inside();
        double max_target = Criterion::max_target(frontier.targets, node), peaks = 0.0;
        for (int target = 0; target < dims.n_targets; ++target) {
            if (sums[target] == 0.0) continue;
            Part before = {bin.before(target), before_weight}, inside = {bin.inside(target), inside_weight};
            Part after = Part{sums[target], weight}.minus(before).minus(inside);
            double mean = sums[target] / weight, excess = most_excess(bin, target, mean), peak = 0.0;
            NO_UNROLL
            for (int corner = 0; corner < 2 * Criterion::N_CORNERS; ++corner) {
                Part part = Criterion::corner(corner / 2, inside, excess, mean, max_target), rest = inside.minus(part);
                Part left = before.plus(corner % 2 ? rest : part), right = after.plus(corner % 2 ? part : rest);
                double term = Criterion::side_score(left, mean, offset(target)) +
                              Criterion::side_score(right, mean, offset(target));
                peak = greater(term, peak);
            }
            peaks += peak;
        }
        return peaks;
    }

    template <class Bin>
    PORTABLE double most_excess(const Bin& bin, int target, double mean) const {
        return Criterion::most_excess(dims, target, mean, [&](int index) { return bin.inside(index); });
    }
};
