// The whole search of a histogram: scan it, then sort the rows of the bins that stay open.
#pragma once
#include "scan.h"
#include "sorted.h"

// Bins of one feature, in rising order. The node's rows are read once for them all.
template <class Criterion>
void refine(Search<Criterion>& search, const FeatureBins<Criterion>& bins, const OpenBin* open, int n_open) {
    const Node<Criterion>& node = search.node;
    Scratch& scratch = search.scratch;
    int next[MAX_BINS], n_members = 0;
    bool is_open[MAX_BINS] = {};
    for (int i = 0; i < n_open; ++i)
        is_open[open[i].code] = true, next[open[i].code] = n_members, n_members += open[i].n_rows;
    int* members = scratch.places.room(2ll * n_members);  // their positions in the node, and then their rows
    const u8* codes = search.fit.codes_of(node.rows) + bins.feature;
    i64 stride = search.fit.problem.n_features;
    for (int first = 0, count; first < node.n_rows; first += count) {
        count = std::min(BLOCK_ROWS, node.n_rows - first);
        int found[BLOCK_ROWS], n_found = 0;
        for (int i = first; i < first + count; ++i) found[n_found] = i, n_found += is_open[codes[i * stride]];
        for (int i = 0; i < n_found; ++i) {
            int* member = members + next[codes[found[i] * stride]]++;
            *member = found[i], member[n_members] = node.rows[found[i]];
            search.fit.prefetch_cell(member[n_members], bins.feature);
        }
    }
    search.fit.count_work(search.thread, node.n_rows);

    i64 size = bins.size_of_totals(node);
    double *before = scratch.runs.room(4 * size), *both = before + size, *missing = before + 3 * size;
    std::fill_n(before, 4 * size, 0.0);
    bins.accumulate(bins.missing, bins.missing + 1, 1, 1, missing - size);
    for (int i = 0, summed = 0; i < n_open; members += open[i++].n_rows) {
        const OpenBin& bin = open[i];
        if (bin.bound() < search.needed) continue;
        bins.accumulate(summed, bin.code, MAX_BINS, 1, before);
        std::copy_n(both, size, before), summed = bin.code;
        ItemList list = {sort_rows(search.fit, search.thread, members + n_members, bin.n_rows, bins.feature)};
        if (!list.differs(0, bin.n_rows - 1)) continue;
        node.load([members](int i) { return members[i]; }, bin.n_rows, scratch.fixed);
        if (bin.bounds[0] >= search.needed)
            scan_cuts(search, bins.feature, list, bin.n_rows - 1, {members + n_members, scratch.fixed},
                      bins.side(before), 0);
        if (bin.bounds[1] < search.needed) continue;
        for (int index = 0; index < size; ++index) both[index] += missing[index];
        scan_cuts(search, bins.feature, list, bin.n_rows - 1, {members + n_members, scratch.fixed}, bins.side(both),
                  bins.side(missing).n_rows);
    }
}

template <class Criterion>
void search_histogram(Search<Criterion>& search, const Layout& layout, const typename Criterion::Sum* sums) {
    const Node<Criterion>& node = search.node;
    std::vector<OpenBin> open;
    std::mutex mutex;
    search.for_runs(layout.count, layout.n_bins() * node.dims().n_bin_sums,
                    [&](Search<Criterion>& own, int first, int end) {
                        std::vector<OpenBin> found;
                        HistogramScan<Criterion>(own, layout, sums, found).run(first, end);
                        std::lock_guard<std::mutex> lock(mutex);
                        for (const OpenBin& bin : found)
                            if (bin.bound() >= own.needed) open.push_back(bin);
                    });

    struct Batch {
        int first, count;
        i64 n_rows;
        double bound;
    };
    std::vector<Batch> batches;
    i64 most_rows = search.fit.problem.tuning.refine_rows, cells = 0;
    for (int i = 0; i < (int)open.size(); ++i) {
        if (!i || open[i].listed != open[i - 1].listed || batches.back().n_rows + open[i].n_rows > most_rows)
            batches.push_back({i, 0, 0, open[i].bound()}), cells += node.n_rows;
        Batch& batch = batches.back();
        ++batch.count, batch.n_rows += open[i].n_rows, batch.bound = greater(open[i].bound(), batch.bound);
        cells += (i64)SORT_CELLS * open[i].n_rows;
    }
    // The most hopeful first, since what they find may close the others.
    std::sort(batches.begin(), batches.end(), [](const Batch& a, const Batch& b) { return a.bound > b.bound; });
    search.for_runs((int)batches.size(), cells, [&](Search<Criterion>& own, int first, int end) {
        for (int i = first; i < end && batches[i].bound >= own.needed; ++i) {
            const OpenBin* bins = &open[batches[i].first];
            refine(own, FeatureBins<Criterion>(node, layout, sums, bins->listed), bins, batches[i].count);
        }
    });
}
