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

// Rows to be summed.
struct SummedRows {
    Targets targets;
    int node;  // the place of their fixed point in `targets`
    const u8* codes;
    const int* places;  // of the rows in `targets` and `codes`; null if they are the first ones
    int count;

    i64 place(i64 i) const { return places ? places[i] : i; }
};

// The features from `first` to `end` of a layout.
struct FeatureGroup {
    const Layout& layout;
    int first, end;
    const int* offsets;  // from the first bin of the group

    i64 first_bin() const { return layout.offsets[first]; }
    i64 n_bins() const { return layout.offsets[end] - first_bin(); }

    // Calls add(bin) for each feature of a row. Bins are counted from the first of the group.
    template <class Add>
    void for_bins(const u8* codes, Add add) const {
        const int* features = layout.features + first;
        i64 j = 0, count = end - first;
        if (layout.consecutive) {
            codes += features[0];
            auto bin = [&](i64 own) { return (size_t)(u32)offsets[own] + codes[own]; };
            for (; j + 4 <= count; j += 4) {
                size_t a = bin(j), b = bin(j + 1), c = bin(j + 2), d = bin(j + 3);
                add(a), add(b), add(c), add(d);
            }
            for (; j < count; ++j) add(bin(j));
        }
        for (; j < count; ++j) add((size_t)offsets[j] + codes[features[j]]);
    }
};

// Threads add to sums of their own, in which all that a row adds to a bin lies together if one vector can hold it.
template <class Criterion>
class PartialHistogram {
   public:
    using Sum = typename Criterion::Sum;

    static bool is_packed(const Dimensions& dims) { return !Criterion::COUNTING && dims.n_outputs == 1; }

    // If `direct` is not null, it is the whole histogram, with planes `stride` apart.
    PartialHistogram(Fit& fit, int thread, SummedRows rows, FeatureGroup group, const std::vector<int>& planes,
                     Sum* direct, i64 stride)
        : fit_(fit),
          thread_(thread),
          rows_(rows),
          group_(group),
          planes_(planes),
          packed_(is_packed(rows.targets.dims)) {
        const Dimensions& dims = rows.targets.dims;
        i64 width = group.n_bins() * (packed_ ? LANES : 1);
        int n_planes = !packed_ ? dims.n_bin_sums : dims.n_targets;
        stride_ = direct ? stride : width;
        sums_ =
            direct ? direct + group.first_bin() : fit.scratch[thread]->partial<Sum>().room(width * n_planes + LANES);
        // So that no vector straddles two cache lines.
        while (packed_ && (size_t)sums_ % (LANES * sizeof(Sum))) ++sums_;
        for (int plane : planes)
            if (plane < n_planes) std::fill_n(sums_ + plane * stride_, width, 0);
    }

    void add_rows(i64 first, i64 end) {
        for (; first < end; first += BLOCK_ROWS) {
            int count = (int)std::min<i64>(BLOCK_ROWS, end - first);
            if constexpr (!Criterion::COUNTING)
                if (packed_) add_packed(first, count);
            if (!packed_) add_plain(first, count);
            fit_.count_work(thread_, (i64)count * (group_.end - group_.first) * rows_.targets.dims.n_outputs);
        }
    }

    void add_to(Sum* sums, i64 stride) const {
        const Dimensions& dims = rows_.targets.dims;
        auto add = [&](int plane, const Sum* own, auto step) {
            Sum* whole = sums + plane * stride + group_.first_bin();
            for (i64 bin = 0, n_bins = group_.n_bins(); bin < n_bins; ++bin) whole[bin] += own[bin * step];
        };
        std::integral_constant<int, LANES> lanes;
        for (int plane : planes_) {
            if (!packed_) add(plane, sums_ + plane * stride_, std::true_type());
            else if (Criterion::IS_REGRESSION) add(plane, sums_ + plane, lanes);
            else if (plane < dims.n_targets)
                add(plane, sums_ + plane * stride_, lanes), add(dims.n_targets, sums_ + plane * stride_ + 1, lanes);
        }
    }

   private:
    // All sums of a regression, or a class's weight and rows.
    static constexpr int LANES = Criterion::IS_REGRESSION ? 4 : 2;

    NO_INLINE void add_plain(i64 first, int count) const {
        const SummedRows rows = rows_;
        const FeatureGroup group = group_;
        i64 stride = stride_, n_features = fit_.problem.n_features;
        Sum* sums = sums_;
        for (i64 i = first; i < first + count; ++i) {
            const u8* codes = rows.codes + rows.place(i) * n_features;
            if (i + AHEAD < rows.count)
                prefetch(rows.codes + rows.place(i + AHEAD) * n_features + group.layout.features[group.first]);
            Criterion::bin_increments(rows.targets, rows.place(i), rows.node, [&](int index, Sum amount) {
                Sum* plane = sums + index * stride;
                group.for_bins(codes, [=](size_t bin) { plane[bin] += amount; });
            });
        }
    }

    void add_packed(i64 first, int count) const {
        specialised<Criterion>(rows_.targets, rows_.node, count, [&](const Targets& targets, int node) {
            const SummedRows rows = rows_;
            const FeatureGroup group = group_;
            i64 stride = stride_, n_features = fit_.problem.n_features;
            Sum* sums = sums_;
            // What `bin_increments` adds, in loops that vectorise.
            Sum increments[3][BLOCK_ROWS];
            auto fill = [&](auto place) {
                for (int i = 0; i < count; ++i) {
                    double weight = targets.weight(place(i), node);
                    increments[0][i] = whole_number(weight);
                    if constexpr (Criterion::IS_REGRESSION) {
                        double amount = Criterion::weighed_target(targets, place(i), node, 0, weight);
                        increments[1][i] = whole_number(amount);
                        increments[2][i] = whole_number(Criterion::excess_of(targets, node, 0, amount, weight));
                    }
                }
            };
            rows.places ? fill([&](int i) { return rows.places[first + i]; }) : fill([&](int i) { return first + i; });
            for (int i = 0; i < count; ++i) {
                i64 place = rows.place(first + i);
                if (first + i + AHEAD < rows.count)
                    prefetch(rows.codes + rows.place(first + i + AHEAD) * n_features +
                             group.layout.features[group.first]);
                Sum* plane = Criterion::IS_REGRESSION ? sums : sums + targets.labels[place] * stride;
                std::array<u64, LANES> amounts;
                if constexpr (Criterion::IS_REGRESSION)
                    amounts = {{increments[1][i], increments[2][i], increments[0][i], 1}};
                else amounts = {{increments[0][i], 1}};
                group.for_bins(rows.codes + place * n_features,
                               [&](size_t bin) { add_lanes(plane + bin * LANES, amounts); });
            }
        });
    }

    static constexpr int AHEAD = 16;
    Fit& fit_;
    const int thread_;
    const SummedRows rows_;
    const FeatureGroup group_;
    const std::vector<int>& planes_;
    const bool packed_;
    Sum* sums_;
    i64 stride_;
};

// Fills the `planes`, which are all the bin sums that these rows add to. Planes lie `stride` apart.
template <class Criterion>
void build_histogram(Fit& fit, int thread, SummedRows rows, const Layout& layout, const std::vector<int>& planes,
                     typename Criterion::Sum* sums, i64 stride) {
    // The sums of a group of features stay in the processor's cache, unless it would then read part of a cache line.
    constexpr i64 GROUP_BYTES = 256 << 10, FEWEST_FEATURES = 32;
    i64 n_bins = layout.n_bins(), count = layout.count, bytes = n_bins * planes.size() * sizeof *sums;
    i64 n_groups = std::clamp<i64>(bytes / GROUP_BYTES, 1, std::max<i64>(count / FEWEST_FEATURES, 1));
    i64 cells = rows.count * count * rows.targets.dims.n_outputs, n_parts = fit.n_parts(cells / 2);
    // Threads that divide the rows each have sums of their own, which must repay adding up.
    i64 n_runs = std::clamp<i64>(cells / (bytes + 1), 1, (n_parts + n_groups - 1) / n_groups);
    n_groups = std::max(n_groups, std::min(n_parts / n_runs, count));
    bool direct = n_runs == 1 && !PartialHistogram<Criterion>::is_packed(rows.targets.dims);
    if (!direct)
        for (int plane : planes) std::fill_n(sums + plane * stride, n_bins, 0);
    std::mutex mutex;
    auto add = [&](i64 task, int own) {
        i64 group = task / n_runs, run = task % n_runs;
        int first = (int)(group * count / n_groups), end = (int)((group + 1) * count / n_groups);
        int* offsets = fit.scratch[own]->counts.room(end - first);
        for (int i = first; i < end; ++i) offsets[i - first] = layout.offsets[i] - layout.offsets[first];
        PartialHistogram<Criterion> partial(fit, own, rows, {layout, first, end, offsets}, planes,
                                            direct ? sums : nullptr, stride);
        partial.add_rows(run * rows.count / n_runs, (run + 1) * rows.count / n_runs);
        std::lock_guard<std::mutex> lock(mutex);
        if (!direct) partial.add_to(sums, stride);
    };
    if (n_parts > 1) return fit.pool.for_each(thread, n_groups * n_runs, add);
    for (i64 group = 0; group < n_groups; ++group) add(group, thread);
}
