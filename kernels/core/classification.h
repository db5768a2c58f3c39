// The sums of classes, as in gputree/criteria/classification.py.
#pragma once
#include "rows.h"
#include "scores.h"

// Without weights every sum counts rows, and `SumType` is u32. Otherwise it is u64.
template <class SumType>
struct Classification {
    using Sum = SumType;
    static constexpr bool IS_REGRESSION = false;
    static constexpr bool COUNTING = sizeof(Sum) == sizeof(u32);
    static constexpr int N_CORNERS = 2;

    PORTABLE static int class_of(const Targets& targets, i64 row, int output) {
        return targets.labels[targets.at(row, output)] + (output ? targets.first_target[output] : 0);
    }

    PORTABLE static Sum row_weight(const Targets& targets, i64 row, int node) {
        return COUNTING ? 1 : (Sum)targets.weight(row, node);
    }

    PORTABLE static Sum row_target(const Targets& targets, i64 row, int node, int target) {
        return class_of(targets, row, targets.output_of_target[target]) == target ? row_weight(targets, row, node) : 0;
    }

    // Calls add(index, amount) for what the row adds to each sum of its bin.
    template <class Add>
    PORTABLE static void bin_increments(const Targets& targets, i64 row, int node, Add add) {
        Sum weight = row_weight(targets, row, node);
        for (int output = 0; output < targets.dims.n_outputs; ++output) add(class_of(targets, row, output), weight);
        if (!COUNTING) add(targets.dims.n_targets, (Sum)1);
    }

    // `sum(index)` gives a bin sum.
    template <class Get>
    PORTABLE static Sum weight_of(const Dimensions& dims, Get sum) {
        Sum weight = 0;
        for (int target = 0; target < dims.n_first_classes; ++target) weight += sum(target);
        return weight;
    }

    template <class Get>
    PORTABLE static int rows_of(const Dimensions& dims, Get sum) {
        return (int)(COUNTING ? weight_of(dims, sum) : sum(dims.n_targets));
    }

    PORTABLE static double offset(const Targets&, int, int) { return 0.0; }
    PORTABLE static double max_target(const Targets&, int) { return 1.0; }

    // The most by which any part of a bin exceeds its expected sum.
    template <class Get>
    PORTABLE static double most_excess(const Dimensions&, int target, double mean, Get sum) {
        return sum(target) * (1.0 - mean);
    }

    // Half of the corners of the polygon that a bin's parts lie in: none of its rows, and those of the class.
    PORTABLE static Part corner(int number, Part bin, double, double, double) {
        return number ? Part{bin.target, bin.target} : Part{0.0, 0.0};
    }
};
