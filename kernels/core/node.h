// The rules of a node, for code that grows subtrees without the host: its fixed point, value, stopping rules, monotonic
// bounds and random draws. gputree/criteria/ and gputree/builder/ are their plain twin, and give the same bits.
#pragma once
#include "rows.h"
#include "ties.h"

// Fixed point

// Every sum stays within this many bits, so a double holds it exactly.
constexpr int SUM_BITS = 52;

PORTABLE int exponent_of(double value) {
    int exponent = (int)(bits_of(value) >> 52 & 0x7ff) - 1022;
    if (exponent == -1022) frexp(value, &exponent);  // zero or subnormal
    return exponent;
}

// What a sum of so many items leaves for each.
PORTABLE int bits_left_by(double count) { return SUM_BITS - exponent_of(count - 1.0); }

struct Shifts {
    int weight;
    int target;
    double max_target;
};

// `weight` is the total if the weights are whole, else the largest. `widest` is the widest range of an output.
template <class Criterion>
PORTABLE Shifts choose_shifts(const Dimensions& dims, int n_rows, double weight, double widest) {
    int weight_shift = dims.whole ? 0 : bits_left_by(n_rows) - exponent_of(weight);
    if (!Criterion::IS_REGRESSION) return {weight_shift, 0, 1.0};
    int bits = dims.whole ? bits_left_by(weight) : 0;
    return {weight_shift, bits - exponent_of(widest), scaled(1.0, bits)};
}

PORTABLE double highest_target(double low, double high, int shift) { return greater(scaled(high - low, shift), 1.0); }

// More than a rough score or a bound can be off by. `size` is the greatest target, with its offset.
template <class Criterion>
PORTABLE double rounding_margin(const Dimensions& dims, double weight, double size) {
    return 0x1p-42 * dims.n_outputs * weight * (Criterion::DEGREE == 2 ? size * size : size);
}

// Values

PORTABLE double both_words(Words words) { return greater(words.coarse + words.fine / FINE, 0.0); }

struct OutputSummary {
    double value;
    double impurity;
};

// Of a regression output that varies in the node.
template <class Criterion>
PORTABLE OutputSummary summarise_output(const Targets& targets, int node, int output, Words sum, Words spread,
                                        Words weight) {
    double mean = both_words(sum) / both_words(weight), mean_spread = both_words(spread) / both_words(weight);
    return {targets.scale.origin[targets.at(node, output)] + scaled(mean, -targets.scale.shift[node]),
            greater(Criterion::impurity(targets, mean, mean_spread, node, output), 0.0)};
}

// Of one output's classes, which `sum(place)` gives in their order. Calls share(place, value), and gives the weight in
// fixed point as the value.
template <class Criterion, class Sum, class Share>
PORTABLE OutputSummary summarise_classes(int first, int end, Sum sum, Share share) {
    double weight = 0.0, impurity = 0.0;
    for (int place = first; place < end; ++place) weight += both_words(sum(place));
    for (int place = first; place < end; ++place) {
        double value = both_words(sum(place)) / weight;
        share(place, value);
        impurity += Criterion::impurity_term(value);
    }
    return {weight, impurity};
}

// Stopping

struct StoppingRules {
    int max_depth;
    i64 min_samples_split;
    i64 min_samples_leaf;
    double min_weight_fraction_leaf;
    double min_impurity_decrease;

    PORTABLE bool may_split(int n_rows, int depth) const {
        return n_rows >= min_samples_split && n_rows >= 2 * min_samples_leaf && depth < max_depth;
    }

    // Fractional weights are rounded by up to a unit a row, which must not refuse a leaf at the limit.
    PORTABLE double min_leaf_weight(const Dimensions& dims, Shifts shifts, int n_rows, double tree_weight) const {
        return scaled(min_weight_fraction_leaf * tree_weight, shifts.weight) - (dims.whole ? 0.0 : n_rows + 1.0);
    }

    // With scikit-learn's allowance.
    PORTABLE bool is_enough(double gain) const { return gain + 0x1p-52 >= min_impurity_decrease; }
};

// A score as an impurity decrease, weighted by the node's share of its tree's rows.
template <class Criterion>
PORTABLE double gain_of(const Dimensions& dims, Shifts shifts, double score, double tree_weight) {
    int exponent;
    double mantissa = frexp(tree_weight, &exponent);
    return scaled(score / (mantissa * dims.n_outputs * Criterion::UNIT),
                  -(shifts.weight + exponent + shifts.target * Criterion::DEGREE));
}

// A node's weight times one output's impurity, in the units of a score.
template <class Criterion>
PORTABLE double impurity_as_score(Shifts shifts, double impurity, double fixed_weight) {
    return scaled(impurity * Criterion::UNIT, shifts.target * Criterion::DEGREE) * fixed_weight;
}

// Monotonic bounds

struct Bounds {
    double lower;
    double upper;

    PORTABLE double clip(double value) const { return value < lower ? lower : value > upper ? upper : value; }

    // Siblings part their parent's bounds at the middle of their values. `direction` is the split feature's.
    PORTABLE Bounds of_child(bool is_right, int direction, double left_value, double right_value) const {
        if (!direction) return *this;
        double middle = clip(left_value / 2 + right_value / 2);
        return is_right == (direction > 0) ? Bounds{middle, upper} : Bounds{lower, middle};
    }
};

// Random draws

PORTABLE u64 child_path(u64 path, bool is_right) { return mix(mix(path) ^ (1u + is_right)); }

// The place with which a step of the node's Fisher-Yates shuffle swaps its own.
PORTABLE int shuffle_partner(u64 path, int step, int n_features) {
    return step + (int)(feature_hash(mix(~path), step) % (u64)(n_features - step));
}

PORTABLE double random_threshold(u64 path, int feature, double low, double high) {
    double fraction = (double)(i64)(mix(feature_hash(path, feature)) >> 11) * 0x1p-53;
    double drawn = low * (1.0 - fraction) + high * fraction;
    return (low <= drawn && drawn < high ? drawn : low) + 0.0;
}

// The bits of `Tree.float32_ties`. A value too large for a float counts as infinite.
PORTABLE u8 float32_ties(double below, double threshold, double above) {
    return ((float)below == (float)threshold) | ((float)above == (float)threshold) << 1;
}

// The threshold between the two values that flank a cut. It is never -0.0.
PORTABLE double midpoint(double below, double above) {
    double middle = below / 2 + above / 2;
    return (below <= middle && middle < above ? middle : below) + 0.0;
}
