// The variance of the targets.
#pragma once
#include "../regression.h"

template <class Sum>
struct SquaredError : Regression<SquaredError<Sum>, Sum>, SquaredScore {
    PORTABLE static double spread(const Targets& targets, double target, int node, int) {
        return target * (target / targets.scale.max_target[node]);
    }
};
