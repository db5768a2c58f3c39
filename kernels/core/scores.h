// The two forms of a score, with the bits of gputree/criteria/. A cut's score is `finish` of the sum, in order, of
// each target's `term`.
#pragma once
#include "logarithm.h"

// One target's sum over some rows, and their weight.
struct Part {
    double target;
    double weight;

    PORTABLE Part plus(Part other) const { return {target + other.target, weight + other.weight}; }
    PORTABLE Part minus(Part other) const { return {target - other.target, weight - other.weight}; }
};

PORTABLE double imbalance(Part left, Part right) { return left.target * right.weight - right.target * left.weight; }

struct SquaredScore {
    // A score grows with this power of the targets' scale, and is in this many units of the impurity.
    static constexpr int DEGREE = 2;
    static constexpr double UNIT = 1.0;

    PORTABLE static double term(Part left, Part total, double) {
        double gap = imbalance(left, total.minus(left));
        return gap * gap;
    }

    PORTABLE static double finish(double terms, double left_weight, double weight) {
        return terms / (left_weight * (weight - left_weight)) / weight;
    }

    // One side's part of a target's score, to within the rounding margin; 0 for a side of no weight.
    PORTABLE static double side_score(Part side, double mean, double) {
        double deviation = side.target - side.weight * mean;
        return deviation * deviation / greater(side.weight, 1e-300);
    }

    // Weighs squared deviations so that their sum is no less than the score.
    PORTABLE static double weigh_square(double square, double, double) { return square; }
};

struct DivergenceScore {
    static constexpr int DEGREE = 1;
    static constexpr double UNIT = 1.0;

    PORTABLE static double term(Part left, Part total, double offset) {
        Part right = total.minus(left);
        double mean = total.target / total.weight + offset, difference = imbalance(left, right) / total.weight;
        return divergence(left.target + left.weight * offset, left.weight * mean, difference) +
               divergence(right.target + right.weight * offset, right.weight * mean, -difference);
    }

    PORTABLE static double finish(double terms, double, double) { return terms; }

    PORTABLE static double side_score(Part side, double mean, double offset) {
        double target = side.target + side.weight * offset, expected = side.weight * (mean + offset);
        return target * log(greater(target, 1e-300) / greater(expected, 1e-200)) - (target - expected);
    }

    // Pearson's chi-square.
    PORTABLE static double weigh_square(double square, double mean, double offset) { return square / (mean + offset); }
};
