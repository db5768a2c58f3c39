// Which way of searching a node costs least. Costs are for one feature, in cells of about a nanosecond, and were fitted
// to timings. They cannot change a tree.
#pragma once
#include "presort.h"

template <class Criterion>
struct Costs {
    const Problem& problem;
    i64 list_bytes;  // for all presorted lists

    bool draws() const { return problem.max_features < problem.n_features; }

    // Dividing a list costs a fraction of sorting it, but every feature's must be divided.
    bool may_presort(int n_rows, int depth) const {
        return n_rows <= RankList::MOST_ROWS && depth + 1 < problem.rules.max_depth &&
               SORT_CELLS * (i64)problem.max_features >= problem.n_features &&
               Presorted::bytes_for(problem, n_rows) <= list_bytes;
    }

    // A histogram costs less than sorted rows for each row, and more for each node.
    bool histogram_pays(int n_rows, int depth, int n_planes, bool presorting, double n_bins) const {
        constexpr double DIVIDE = 0.5, SWEEP = 0.8, SWEEP_OUTPUT = 0.3, ADD_WEIGHT = 0.4;
        // A regression output has two sums, and subtraction spares half of the rows.
        double add_output = Criterion::IS_REGRESSION ? 1.0 : Criterion::COUNTING && !draws() ? 0.25 : 0.5;
        const Dimensions& dims = problem.targets.dims;
        double n_levels = problem.rules.max_depth - depth, ordering = SORT_CELLS;
        // Unless the depth is limited, the rows will be sorted further down anyway.
        if (presorting)
            ordering = DIVIDE * problem.n_features / problem.max_features +
                       (n_levels < log2(n_rows) ? SORT_CELLS / n_levels : 0.0);
        double saved = ordering + SWEEP + dims.n_outputs * (SWEEP_OUTPUT - add_output) - ADD_WEIGHT * dims.weighted;
        // `small_node_rows` is the cost of a node of two classes and all bins. Part of that is for any bins or classes.
        constexpr double FIXED_BINS = 16, FIXED_PLANES = 2;
        double size = (n_bins + FIXED_BINS) / (MAX_BINS + FIXED_BINS) * (n_planes + FIXED_PLANES) / (2 + FIXED_PLANES);
        return n_rows * greater(saved, 1e-6) > problem.tuning.small_node_rows * size;
    }

    // Binning reads every cell, which a fit that draws few features does not. But a sort that outgrows the cache is
    // slow.
    bool binning_pays(int n_rows, int depth, double n_bins) const {
        double n_levels = lesser(problem.rules.max_depth - depth, log2(n_rows + 1.0));
        double cells_a_sort = n_rows > RankList::MOST_ROWS ? 16.0 : 2.0;
        return problem.splitter != Splitter::RANDOM && n_rows > problem.tuning.small_node_rows &&
               cells_a_sort * n_levels * problem.max_features >= problem.n_features &&
               histogram_pays(n_rows / 2, depth, problem.targets.dims.n_bin_sums, may_presort(n_rows, depth), n_bins);
    }
};
