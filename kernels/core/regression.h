// The sums of regression targets, as in gputree/criteria/regression.py.
#pragma once
#include "rows.h"
#include "scores.h"

// `Self` is the criterion. It supplies `spread` and `impurity`, and may replace `least_target` and the offsets.
template <class Self, class SumType>
struct Regression {
    using Sum = SumType;
    static constexpr bool IS_REGRESSION = true;
    static constexpr bool COUNTING = false;
    static constexpr int N_CORNERS = 3;

    // What a target may be rounded down to.
    PORTABLE static double least_target(const Targets&, i64, int, int) { return 0.0; }
    // What a unit of weight adds to a target sum to undo the shift of its origin, where that matters.
    PORTABLE static double offset(const Targets&, int, int) { return 0.0; }
    PORTABLE static double choose_offset(double, double, int) { return 0.0; }
    PORTABLE static double max_target(const Targets& targets, int node) { return targets.scale.max_target[node]; }

    PORTABLE static double fixed_target(const Targets& targets, i64 row, int node, int output) {
        double origin = targets.scale.origin[targets.at(node, output)];
        return scaled(targets.values[targets.at(row, output)] - origin, targets.scale.shift[node]);
    }

    PORTABLE static Sum row_weight(const Targets& targets, i64 row, int node) { return (Sum)targets.weight(row, node); }

    PORTABLE static Sum row_target(const Targets& targets, i64 row, int node, int output) {
        return (Sum)weighed_target(targets, row, node, output, targets.weight(row, node));
    }

    // What a row's weighed target has above its node's mean.
    PORTABLE static double excess_of(const Targets& targets, int node, int output, double amount, double weight) {
        return greater(rounded_up(amount - weight * targets.scale.mean[targets.at(node, output)]), 0.0);
    }

    // Calls add(index, amount) for what the row adds to each sum of its bin.
    template <class Add>
    PORTABLE static void bin_increments(const Targets& targets, i64 row, int node, Add add) {
        const Dimensions& dims = targets.dims;
        double weight = targets.weight(row, node);
        for (int output = 0; output < dims.n_outputs; ++output) {
            double amount = weighed_target(targets, row, node, output, weight);
            double excess = excess_of(targets, node, output, amount, weight);
            add(output, (Sum)amount);
            if (excess > 0.0) add(dims.n_outputs + output, (Sum)excess);
        }
        if (dims.weighted) add(dims.n_bin_sums - 2, (Sum)weight);
        add(dims.n_bin_sums - 1, (Sum)1);
    }

    // `sum(index)` gives a bin sum.
    template <class Get>
    PORTABLE static Sum weight_of(const Dimensions& dims, Get sum) {
        return sum(dims.n_bin_sums - 1 - dims.weighted);
    }

    template <class Get>
    PORTABLE static int rows_of(const Dimensions& dims, Get sum) {
        return (int)sum(dims.n_bin_sums - 1);
    }

    // The most by which any part of a bin exceeds its expected sum.
    template <class Get>
    PORTABLE static double most_excess(const Dimensions& dims, int output, double, Get sum) {
        return (double)sum(dims.n_outputs + output);
    }

    // Half of the corners of the polygon that a bin's parts lie in: none of its rows, the rows at the greatest target
    // that the excess allows, and those at the least.
    PORTABLE static Part corner(int number, Part bin, double excess, double mean, double max_target) {
        if (number == 0) return {0.0, 0.0};
        excess += bin.weight * mean * 0x1p-50;  // what rounding took from the rows' expected sums
        if (number == 1) {
            double steep = lesser(excess * max_target / greater(max_target - mean, 0.0), bin.target);
            return {steep, steep / max_target};
        }
        double idle = greater((excess - bin.target + bin.weight * mean) / mean, 0.0);
        return {0.0, lesser(idle, bin.weight - bin.target / max_target)};
    }

    PORTABLE static double weighed_target(const Targets& targets, i64 row, int node, int output, double weight) {
        double least = Self::least_target(targets, row, node, output);
        return targets.weigh(fixed_target(targets, row, node, output), weight, least);
    }
};
