// Calls kernels/core/ as a CPU backend would. CRITERION is a type such as Gini<u32>, and its header is included first.
#include "core/keys.h"
#include "core/scorer.h"
#include "core/ties.h"

using Criterion = CRITERION;

// Every member compiles, called or not.
template struct Scorer<Criterion>;
template struct RunningSums<Criterion>;

// `totals` has a node's target sums and then its weight, and so has `left`.
extern "C" double score(int n_targets, const double* totals, const double* left, const double* offsets) {
    int n_rows = 2;
    Frontier frontier = {};
    frontier.targets.dims.n_targets = frontier.targets.dims.n_outputs = n_targets;
    frontier.targets.scale.offset = offsets;
    frontier.n_rows = &n_rows, frontier.target_sums = totals, frontier.weight = totals + n_targets;
    return Scorer<Criterion>(frontier, 0, 0).score(1, left[n_targets], [&](int target) { return left[target]; });
}

extern "C" i64 key(double value) { return key_of(value); }

extern "C" u64 priority(u64 path, int feature) { return feature_priority(path, feature); }
