// Half the Poisson deviance. It forbids a child whose targets sum to zero.
#pragma once
#include "../regression.h"

template <class Sum>
struct Poisson : Regression<Poisson<Sum>, Sum>, DivergenceScore {
    PORTABLE static double offset(const Targets& targets, int node, int output) {
        return targets.scale.offset[targets.at(node, output)];
    }

    // A positive target must not round to nothing.
    PORTABLE static double least_target(const Targets& targets, i64 row, int node, int output) {
        return targets.values[targets.at(row, output)] > 0.0 && offset(targets, node, output) == 0.0;
    }

    PORTABLE static double spread(const Targets& targets, double target, int node, int output) {
        double highest = targets.scale.highest[targets.at(node, output)], shift = offset(targets, node, output);
        return divergence(target + shift, highest + shift, target - highest);
    }

    PORTABLE static double term(Part left, Part total, double offset) {
        if (offset == 0.0 && (left.target == 0.0 || left.target == total.target)) return minus_infinity();
        return DivergenceScore::term(left, total, offset);
    }
};
