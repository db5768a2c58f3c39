// The "random" splitter: one threshold a feature, uniform over its range in the node.
#pragma once
#include "sorted.h"

// Features that are read together, so that a row of X is fetched once for them all.
constexpr int RANDOM_GROUP = 16;

// Up to RANDOM_GROUP features. Categorical ones are passed over.
template <class Criterion>
void scan_random(Search<Criterion>& search, const int* features, int n_features, u8* varies) {
    const Node<Criterion>& node = search.node;
    Fit& fit = search.fit;
    ValueRange ranges[RANDOM_GROUP];
    double thresholds[RANDOM_GROUP], values[RANDOM_GROUP][BLOCK_ROWS];
    auto for_blocks = [&](bool first_time, auto body) {
        for (int first = 0, count; first < node.n_rows; first += count) {
            count = std::min(BLOCK_ROWS, node.n_rows - first);
            for (int j = 0; j < n_features; ++j) {
                if (first_time ? fit.problem.n_categories[features[j]] : !ranges[j].varies()) continue;
                if (first_time || node.n_rows > BLOCK_ROWS)
                    fit.gather(node.rows + first, count, features[j], values[j]);
                body(j, first, count);
            }
            fit.count_work(search.thread, count * n_features);
        }
    };
    for_blocks(true, [&](int j, int, int count) { ranges[j].add(values[j], count); });

    // For each feature, three sides: up to the threshold, all present, and missing. Each has its targets, then its
    // weight.
    i64 n_targets = node.dims().n_targets, size = n_targets + 1;
    double* sums = search.scratch.runs.room(3 * size * n_features);
    int n_rows[RANDOM_GROUP][3] = {};
    std::fill_n(sums, 3 * size * n_features, 0.0);
    for (int j = 0; j < n_features; ++j)
        thresholds[j] = random_threshold(node.path, features[j], ranges[j].low, ranges[j].high);
    RowReader<Criterion> reader(node.fixed, node.dims());
    for_blocks(false, [&](int j, int first, int count) {
        const double* own = values[j];
        auto add = [&](int side, auto belongs) {
            int found[BLOCK_ROWS], n_found = 0;
            for (int i = 0; i < count; ++i) found[n_found] = first + i, n_found += belongs(own[i]);
            double *side_sums = sums + (3 * j + side) * size, weight = 0.0;
            for (int i = 0; i < n_found; ++i)
                weight += reader.read(found[i], [&](int target, double amount) { side_sums[target] += amount; });
            side_sums[n_targets] += weight, n_rows[j][side] += n_found;
        };
        add(0, [threshold = thresholds[j]](double value) { return value <= threshold; });
        if (ranges[j].has_missing) add(2, [](double value) { return value != value; });
    });

    for (int j = 0; j < n_features; ++j) {
        if (!(varies[j] = ranges[j].varies())) continue;
        double *left = sums + 3 * j * size, *present = left + size, *gaps = present + size;
        Side missing = {gaps, gaps[n_targets], n_rows[j][2]};
        search.try_cut(features[j], {left, left[n_targets], n_rows[j][0]}, missing, thresholds[j]);
        if (!missing.n_rows) continue;
        for (int target = 0; target < n_targets; ++target) present[target] = node.sums[target] - gaps[target];
        search.try_cut(features[j], {present, node.weight - missing.weight, node.n_rows - missing.n_rows}, missing,
                       HUGE_VAL);
    }
}
