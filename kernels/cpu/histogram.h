// Sums of a node's rows by (feature, bin).
#pragma once
#include "fit.h"
#include "simd.h"

// Some features' runs of bins, one after another. Sums are [bin sums, bins], as in gputree/backends/histogram.py.
struct Layout {
    const int* features;
    int count;
    bool consecutive;
    std::vector<int> offsets;  // [count + 1]

    void set(const Bins& bins, const int* listed, int n_listed) {
        features = listed, count = n_listed;
        consecutive =
            std::adjacent_find(listed, listed + count, [](int a, int b) { return b != a + 1; }) == listed + count;
        offsets.assign(1, 0);
        for (int i = 0; i < count; ++i) offsets.push_back(offsets.back() + bins.width(features[i]));
    }
    i64 n_bins() const { return offsets.back(); }
};

// `node` is the place of the rows' fixed point in `targets`. Adds to the features from `first` to `end` of the layout.
template <class Criterion, bool CONSECUTIVE>
void add_rows(const Fit& fit, Targets targets, int node, const int* rows, int n_rows, const Layout& layout, int first,
              int end, typename Criterion::Sum* sums, i64 stride) {
    using Sum = typename Criterion::Sum;
    constexpr int AHEAD = 12;
    const int *offsets = layout.offsets.data() + first, *features = layout.features + first;
    const u8* all_codes = fit.binned.codes.data() + (CONSECUTIVE ? features[0] : 0);
    i64 count = end - first, row_stride = fit.problem.n_features, span = CONSECUTIVE ? count : row_stride;
    for (int i = 0; i < n_rows; ++i) {
        if (i + AHEAD < n_rows) {
            i64 next = rows[i + AHEAD];
            prefetch(all_codes + next * row_stride), prefetch(all_codes + next * row_stride + span - 1);
            if (Criterion::IS_REGRESSION) prefetch(targets.values + targets.at(next, 0));
            else prefetch(targets.labels + targets.at(next, 0));
        }
        const u8* codes = all_codes + rows[i] * row_stride;
        Criterion::bin_increments(targets, rows[i], node, [&](int index, Sum amount) {
            Sum* plane = sums + index * stride;
            auto bin = [&](i64 j) { return (size_t)offsets[j] + codes[CONSECUTIVE ? j : features[j]]; };
            i64 j = 0;
            for (; j + 4 <= count; j += 4) {
                size_t a = bin(j), b = bin(j + 1), c = bin(j + 2), d = bin(j + 3);
                plane[a] += amount, plane[b] += amount, plane[c] += amount, plane[d] += amount;
            }
            for (; j < count; ++j) plane[bin(j)] += amount;
        });
    }
}

// Fills the `planes`, which are all the bin sums that these rows add to. Planes lie `stride` apart.
template <class Criterion>
void build_histogram(Fit& fit, int thread, const Targets& targets, int node, const int* rows, int n_rows,
                     const Layout& layout, const std::vector<int>& planes, typename Criterion::Sum* sums, i64 stride) {
    using Sum = typename Criterion::Sum;
    // The sums of a group of features stay in the processor's cache, unless it would then read part of a cache line.
    constexpr i64 GROUP_BYTES = 256 << 10, FEWEST_FEATURES = 32, BLOCK = 1 << 14;
    i64 n_bins = layout.n_bins(), count = layout.count, bytes = n_bins * planes.size() * sizeof(Sum);
    i64 n_groups = std::clamp<i64>(bytes / GROUP_BYTES, 1, std::max<i64>(count / FEWEST_FEATURES, 1));
    i64 cells = n_rows * count * targets.dims.n_outputs, n_parts = fit.n_parts(cells / 2);
    // Threads that take rows each have sums of their own, which must repay adding up.
    i64 n_runs = std::clamp<i64>(cells / (bytes + 1), 1, (n_parts + n_groups - 1) / n_groups);
    n_groups = std::max(n_groups, std::min(n_parts / n_runs, count));
    std::mutex mutex;
    if (n_runs > 1)
        for (int plane : planes) std::fill_n(sums + plane * stride, n_bins, 0);
    auto add = [&](i64 task, int own) {
        int first = (int)(task / n_runs * count / n_groups), end = (int)((task / n_runs + 1) * count / n_groups);
        i64 first_bin = layout.offsets[first], width = layout.offsets[end] - first_bin, own_stride = stride;
        Sum* own_sums = sums;
        if (n_runs > 1)
            own_stride = n_bins, own_sums = fit.scratch[own]->partial<Sum>().room(n_bins * targets.dims.n_bin_sums);
        for (int plane : planes) std::fill_n(own_sums + plane * own_stride + first_bin, width, 0);
        i64 last = (task % n_runs + 1) * n_rows / n_runs;
        for (i64 row = task % n_runs * n_rows / n_runs; row < last; row += BLOCK) {
            int size = (int)std::min(BLOCK, last - row);
            (layout.consecutive ? add_rows<Criterion, true>
                                : add_rows<Criterion, false>)(fit, targets, node, rows + row, size, layout, first, end,
                                                              own_sums, own_stride);
            fit.count_work(own, (i64)size * (end - first) * targets.dims.n_outputs);
        }
        if (n_runs == 1) return;
        std::lock_guard<std::mutex> lock(mutex);
        for (int plane : planes)
            for (i64 bin = first_bin; bin < first_bin + width; ++bin)
                sums[plane * stride + bin] += own_sums[plane * own_stride + bin];
    };
    if (n_parts > 1) return fit.pool.for_each(thread, n_groups * n_runs, add);
    for (i64 group = 0; group < n_groups; ++group) add(group, thread);
}
