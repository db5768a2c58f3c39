// The variance of the targets.
#pragma once
#include "../regression.h"

template <class Sum>
struct SquaredError : Regression<SquaredError<Sum>, Sum>, SquaredScore {
    PORTABLE static double spread(const Targets& targets, double target, int node, int) {
        return target * (target / targets.scale.max_target[node]);
    }

    // From the means of an output's targets and of their spreads, in fixed point.
    PORTABLE static double impurity(const Targets& targets, double mean, double spread, int node, int) {
        return scaled(spread * targets.scale.max_target[node] - mean * mean, -2 * targets.scale.shift[node]);
    }
};
