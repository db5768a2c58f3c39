// Half the Poisson deviance. It forbids a child whose targets sum to zero.
#pragma once
#include "../regression.h"

template <class Sum>
struct Poisson : Regression<Poisson<Sum>, Sum>, DivergenceScore {
    PORTABLE static double offset(const Targets& targets, int node, int output) {
        return targets.scale.offset[targets.at(node, output)];
    }

    // Of an output that does not vary, all that matters is whether it is zero.
    PORTABLE static double choose_offset(double low, double high, int shift) {
        return low < high ? scaled(low, shift) : low > 0.0;
    }

    // A positive target must not round to nothing.
    PORTABLE static double least_target(const Targets& targets, i64 row, int node, int output) {
        return targets.values[targets.at(row, output)] > 0.0 && offset(targets, node, output) == 0.0;
    }

    PORTABLE static double spread(const Targets& targets, double target, int node, int output) {
        double highest = targets.scale.highest[targets.at(node, output)], shift = offset(targets, node, output);
        return divergence(target + shift, highest + shift, target - highest);
    }

    PORTABLE static double impurity(const Targets& targets, double mean, double spread, int node, int output) {
        return scaled(spread - Poisson::spread(targets, mean, node, output), -targets.scale.shift[node]);
    }

    PORTABLE static double term(Part left, Part total, double offset) {
        if (offset == 0.0 && (left.target == 0.0 || left.target == total.target)) return minus_infinity();
        return DivergenceScore::term(left, total, offset);
    }
};
