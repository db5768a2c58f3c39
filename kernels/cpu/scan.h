// Scans a node's histogram: scores the cuts at the bins' edges, and finds the bins that could hide a better one.
#pragma once
#include "categories.h"
#include "histogram.h"

struct OpenBin {
    int listed;  // the feature's place in the layout
    int code;
    int n_rows;
    double bounds[2];  // with missing values on the right, and on the left

    double bound() const { return greater(bounds[0], bounds[1]); }
};

// Reads one feature's bins into *totals*: the bin sums that the search sees, then the weight and the rows.
template <class Criterion>
struct FeatureBins {
    using Sum = typename Criterion::Sum;

    FeatureBins(const Node<Criterion>& node, const Layout& layout, const Sum* all_sums, int listed)
        : node(node),
          sums(all_sums + layout.offsets[listed]),
          stride(layout.n_bins()),
          feature(layout.features[listed]),
          missing(layout.offsets[listed + 1] - layout.offsets[listed] - 1),
          n_sums(node.dims().n_bin_sums) {}

    static int size_of_totals(const Node<Criterion>& node) { return node.dims().n_bin_sums + 2; }

    // Writes `count` totals after those at `totals`, each with `length` more bins than the last.
    void accumulate(int first, int end, int length, int count, double* totals) const {
        i64 size = n_sums + 2;
        for (int index = 0; index < n_sums; ++index) {
            const Sum* plane = sums + node.plane(index) * stride;
            Sum running = (Sum)(i64)totals[index];
            for (int step = 1, bin = first; step <= count; ++step) {
                if (length == 1) running += plane[bin++];
                else
                    for (int stop = std::min(bin + length, end); bin < stop; ++bin) running += plane[bin];
                totals[step * size + index] = (double)(i64)running;
            }
        }
        for (double* own = totals + size; own <= totals + count * size; own += size) {
            auto sum = [&](int index) { return (Sum)(i64)own[index]; };
            own[n_sums] = (double)(i64)Criterion::weight_of(node.dims(), sum);
            own[n_sums + 1] = Criterion::COUNTING ? own[n_sums] : Criterion::rows_of(node.dims(), sum);
        }
    }

    Side side(const double* totals) const { return {totals, totals[n_sums], (int)totals[n_sums + 1]}; }

    const Node<Criterion>& node;
    const Sum* sums;
    i64 stride;
    int feature, missing, n_sums;
};

// The bins between two totals, as the bounds of kernels/core/ read them.
template <bool MISSING_LEFT>
struct BinRange {
    Side start, end, missing;

    double before(int target) const { return start.targets[target] + (MISSING_LEFT ? missing.targets[target] : 0.0); }
    double weight_before() const { return start.weight + (MISSING_LEFT ? missing.weight : 0.0); }
    double inside(int index) const { return end.targets[index] - start.targets[index]; }
    double weight_inside() const { return end.weight - start.weight; }

    // The most that a cut inside could score, or minus infinity if that is too little.
    template <class Criterion>
    double bound(const Scorer<Criterion>& scorer, double needed) const {
        int n_before = start.n_rows + (MISSING_LEFT ? missing.n_rows : 0);
        // A cut inside leaves at least one of the rows on each side.
        bool allowed = (!MISSING_LEFT || missing.n_rows) &&
                       scorer.leaves_allow(n_before + end.n_rows - start.n_rows, scorer.n_rows - n_before,
                                           weight_before() + weight_inside(), scorer.weight - weight_before(), 1);
        return allowed && scorer.could_reach(needed, *this) ? scorer.bound(*this) : minus_infinity();
    }
};

// Runs of bins are bounded first, so that most bins are never scored.
template <class Criterion>
class HistogramScan {
   public:
    using Sum = typename Criterion::Sum;

    HistogramScan(Search<Criterion>& search, const Layout& layout, const Sum* sums, std::vector<OpenBin>& open)
        : search_(search),
          layout_(layout),
          sums_(sums),
          open_(open),
          size_(FeatureBins<Criterion>::size_of_totals(search.node)) {}

    // The ends of all features' runs come first, since the best of those closes most runs.
    void run(int first, int end) {
        i64 n_totals = RUN_BINS + 1;
        for (int listed = first; listed < end; ++listed) n_totals += n_runs(bins_of(listed)) + 2;
        double* totals = search_.scratch.runs.room(n_totals * size_);
        double* next = totals + (RUN_BINS + 1) * size_;
        for (int listed = first; listed < end; next += (n_runs(bins_of(listed++)) + 2) * size_)
            scan_ends(bins_of(listed), next);
        next = totals + (RUN_BINS + 1) * size_;
        for (int listed = first; listed < end; next += (n_runs(bins_of(listed++)) + 2) * size_)
            scan_runs(listed, next, totals);
    }

   private:
    static constexpr int RUN_BINS = 16;
    using Feature = FeatureBins<Criterion>;

    Feature bins_of(int listed) const { return {search_.node, layout_, sums_, listed}; }
    bool is_categorical(const Feature& bins) const { return search_.fit.problem.n_categories[bins.feature]; }
    int run_length(const Feature& bins) const { return bins.missing <= RUN_BINS ? 1 : RUN_BINS; }
    int n_runs(const Feature& bins) const {
        return is_categorical(bins) ? 0 : (bins.missing + run_length(bins) - 1) / run_length(bins);
    }

    // `totals` gets no rows, then the end of each run, then the missing values alone.
    void scan_ends(const Feature& bins, double* totals) {
        std::fill_n(totals, size_, 0.0);
        if (is_categorical(bins)) return scan_sets(bins, totals);
        int count = n_runs(bins), length = run_length(bins);
        bins.accumulate(0, bins.missing, length, count, totals);
        double *last = totals + count * size_, *missing = last + size_;
        std::fill_n(missing, size_, 0.0);
        if (bins.side(last).n_rows < search_.node.n_rows) {
            bins.accumulate(bins.missing, bins.missing + 1, 1, 1, last);
            for (int index = 0; index < size_; ++index) missing[index] -= last[index];
        }
        const double* edges = &search_.fit.bins.edges[search_.fit.bins.offsets[bins.feature]];
        for (int run = 1; run <= count; ++run) {
            Side left = bins.side(totals + run * size_);
            if (left.n_rows > bins.side(totals + (run - 1) * size_).n_rows)
                search_.try_cut(bins.feature, left, bins.side(missing),
                                edges[std::min(run * length, bins.missing) - 1]);
        }
        search_.fit.count_work(search_.thread, bins.missing * size_);
    }

    void scan_runs(int listed, const double* totals, double* inner) {
        Feature bins = bins_of(listed);
        int count = n_runs(bins), length = run_length(bins);
        if (!count) return;
        Scorer<Criterion> scorer = search_.scorer(bins.feature);
        Side missing = bins.side(totals + (count + 1) * size_);
        const BinnedRows& binned = search_.fit.binned;
        i64 offset = search_.fit.bins.offsets[bins.feature];
        auto bounds = [&](int code, Side start, Side end) {
            return OpenBin{listed,
                           code,
                           end.n_rows - start.n_rows,
                           {BinRange<false>{start, end, missing}.bound(scorer, search_.needed),
                            BinRange<true>{start, end, missing}.bound(scorer, search_.needed)}};
        };
        auto open_if_hopeful = [&](int code, Side start, Side end) {
            // A bin of one value hides nothing, and only the exact splitter looks inside one.
            if (end.n_rows - start.n_rows < 2 || !(binned.low[offset + code] < binned.high[offset + code])) return;
            if (search_.fit.problem.splitter != Splitter::BEST) return;
            if (OpenBin bin = bounds(code, start, end); bin.bound() >= search_.needed) open_.push_back(bin);
        };
        for (int run = 0; run < count; ++run, totals += size_) {
            Side start = bins.side(totals), end = bins.side(totals + size_);
            if (length == 1) open_if_hopeful(run, start, end);
            if (length == 1 || end.n_rows - start.n_rows < 2 || bounds(0, start, end).bound() < search_.needed)
                continue;
            int first = run * length, n_bins = std::min(length, bins.missing - first);
            std::copy_n(totals, size_, inner);
            bins.accumulate(first, first + n_bins, 1, n_bins, inner);
            for (int bin = 0; bin < n_bins - 1; ++bin)
                if (Side left = bins.side(inner + (bin + 1) * size_);
                    left.n_rows > bins.side(inner + bin * size_).n_rows)
                    search_.try_cut(bins.feature, left, missing, search_.fit.bins.edges[offset + first + bin]);
            for (int bin = 0; bin < n_bins; ++bin)
                open_if_hopeful(first + bin, bins.side(inner + bin * size_), bins.side(inner + (bin + 1) * size_));
        }
    }

    void scan_sets(const Feature& bins, double* totals) {
        if (search_.fit.problem.is_wide(bins.feature)) return;
        int n_targets = search_.node.dims().n_targets;
        Groups groups(search_.scratch, bins.missing + 1, (i64)(bins.missing + 1) * n_targets);
        for (int code = 0; code <= bins.missing; ++code) {
            bins.accumulate(code, code + 1, 1, 1, totals);
            Side own = bins.side(totals + size_);
            if (!own.n_rows) continue;
            for (int target = 0; target < n_targets; ++target) groups.add_sum(target, own.targets[target]);
            groups.add_group(code, own.n_rows, own.weight);
            groups.has_missing = code == bins.missing;
        }
        scan_categories(search_, bins.feature, groups, [](int code) { return code; });
    }

    Search<Criterion>& search_;
    const Layout& layout_;
    const Sum* sums_;
    std::vector<OpenBin>& open_;
    const i64 size_;
};
