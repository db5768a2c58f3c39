// The score of a cut, the rules that it must keep, and the bound inside a bin.
// Scores have the bits of gputree/backends/numpy/criteria.py.
#pragma once
#include "logarithm.cuh"
#include "statistics.cuh"
#include "ties.cuh"

// The nodes being searched. A node's *place* is its index here.
struct Frontier {
    const int* node;  // in the level
    const int* count;
    const double* masses;  // [places, masses]
    const double* weight;
    const u64* path;
    // Each of the rest is null where it does not bind.
    const double* offsets;  // [places, masses]: what a unit of weight adds to uncentre a mass, for Poisson
    const double* min_leaf_weight;
    const double* lower;
    const double* upper;
    const u8* eligible;            // [places, features]
    const i8* monotonic;           // [features]
    int n_features;
    int min_samples_leaf;

    __device__ bool may_use(int place, int feature) const {
        return !eligible || eligible[(i64)place * n_features + feature];
    }
};

// Scores cuts of one feature in one node. A cut that is not allowed scores minus infinity.
struct Scorer {
    const Frontier& frontier;
    const Layout& layout;
    const double* masses;
    double weight;
    int count;
    int place;
    int direction;

    __device__ Scorer(const Frontier& frontier, const Layout& layout, int place, int feature)
        : frontier(frontier),
          layout(layout),
          masses(frontier.masses + (i64)place * layout.n_masses),
          weight(frontier.weight[place]),
          count(frontier.count[place]),
          place(place),
          direction(frontier.monotonic ? frontier.monotonic[feature] : 0) {}

    // Masses that the node lacks add nothing. But Poisson allows no cut of an output that sums to zero.
    __device__ bool skips(int slot) const { return masses[slot] == 0.0 && !layout.is_regression(); }

    __device__ double offset(int slot) const {
        return !COUNTING && frontier.offsets ? frontier.offsets[(i64)place * layout.n_masses + slot] : 0.0;
    }

    __device__ bool allows(int left_count, double left_weight) const {
        if (min(left_count, count - left_count) < frontier.min_samples_leaf) return false;
        return !frontier.min_leaf_weight || fmin(left_weight, weight - left_weight) >= frontier.min_leaf_weight[place];
    }

    // False if the leaf sizes rule out every cut inside the rows that follow `before` and end with `through`.
    __device__ bool allows_between(int count_before, int count_through, double weight_before,
                                   double weight_through) const {
        if (min(count_through, count - count_before) <= frontier.min_samples_leaf) return false;
        return !frontier.min_leaf_weight ||
               fmin(weight_through, weight - weight_before) >= frontier.min_leaf_weight[place];
    }

    __device__ double term(int slot, double left_mass, double left_weight) const {
        double right_mass = masses[slot] - left_mass, right_weight = weight - left_weight;
        if (direction && slot == layout.n_masses - 1 &&
            !is_monotonic(left_mass / left_weight, right_mass / right_weight))
            return minus_infinity();
        double imbalance = left_mass * right_weight - right_mass * left_weight;
        if (!layout.deviance) return imbalance * imbalance;
        double share = masses[slot] / weight, difference = imbalance / weight;
        if (layout.is_regression()) {
            share += offset(slot), left_mass += left_weight * offset(slot), right_mass += right_weight * offset(slot);
            if (fmin(left_mass, right_mass) == 0.0) return minus_infinity();
        }
        return divergence(left_mass, left_weight * share, difference) +
               divergence(right_mass, right_weight * share, -difference);
    }

    __device__ double finish(double terms, double left_weight) const {
        return layout.deviance ? terms : terms / (left_weight * (weight - left_weight)) / weight;
    }

    template <class LeftMass>
    __device__ double score(int left_count, double left_weight, LeftMass left_mass) const {
        if (!allows(left_count, left_weight)) return minus_infinity();
        double terms = 0.0;
        for (int slot = 0; slot < layout.n_masses; ++slot)
            if (!skips(slot)) terms += term(slot, left_mass(slot), left_weight);
        return finish(terms, left_weight);
    }

    __device__ bool is_monotonic(double left_mean, double right_mean) const {
        return (left_mean - right_mean) * direction <= 0.0 && fmin(left_mean, right_mean) >= frontier.lower[place] &&
               fmax(left_mean, right_mean) <= frontier.upper[place];
    }
};

// One mass of some rows, and their weight.
struct Part {
    double mass;
    double weight;

    __device__ Part plus(Part other) const { return {mass + other.mass, weight + other.weight}; }
    __device__ Part minus(Part other) const { return {mass - other.mass, weight - other.weight}; }
};

// One side's part of a mass's term, to within the rounding margin; 0 for a side of no weight.
__device__ inline double rough_side(bool deviance, Part side, double share, double offset) {
    if (!COUNTING) side.mass += side.weight * offset, share += offset;
    double expected = side.weight * share, deviation = side.mass - expected;
    if (deviance) return side.mass * log(fmax(side.mass, 1e-300) / fmax(expected, 1e-200)) - deviation;
    return deviation * deviation / fmax(side.weight, 1e-300);
}

// The most that one mass can add to the score of a cut inside a bin.
//
// The part of the bin that goes left lies within a polygon, and the term is convex, so it peaks at a corner.
// A row's mass is between 0 and `reach` times its weight, and no part's mass exceeds its expected mass by
// more than `excess`.
__device__ inline double term_bound(const Scorer& scorer, int slot, Part before, Part bin, double excess,
                                    double reach) {
    const Layout& layout = scorer.layout;
    Part total = {scorer.masses[slot], scorer.weight};
    double share = total.mass / total.weight, offset = scorer.offset(slot);
    Part after = total.minus(before).minus(bin), steep = {bin.mass, bin.mass}, idle = {0.0, 0.0};
    if (layout.is_regression()) {
        excess += bin.weight * share * 0x1p-50;  // what rounding took from the rows' expected masses
        steep.mass = fmin(excess * reach / fmax(reach - share, 0.0), bin.mass);
        steep.weight = steep.mass / reach;
        idle.weight = fmin(fmax((excess - bin.mass + bin.weight * share) / share, 0.0), bin.weight - bin.mass / reach);
    }
    double peak = 0.0;
#pragma unroll 1
    for (int corner = 0; corner < (layout.is_regression() ? 6 : 4); ++corner) {
        Part part = corner < 2 ? Part{0.0, 0.0} : corner < 4 ? steep : idle, rest = bin.minus(part);
        Part left = before.plus(corner % 2 ? rest : part), right = after.plus(corner % 2 ? part : rest);
        peak = fmax(peak, rough_side(layout.deviance, left, share, offset) +
                              rough_side(layout.deviance, right, share, offset));
    }
    return peak;
}
