// Reading histograms. A *pair* is one feature in one node, or one open bin of that.
#pragma once
#include "rows.h"

// The pairs of some nodes. If all nodes try the same features, those are listed once.
struct Pairs {
    const int* nodes;     // each one's place in the frontier; -1 for one that is there only to be subtracted
    const int* features;  // [n_listed]
    i64 count;
    int per_node;
    int n_listed;

    PORTABLE int node(i64 pair) const { return nodes[pair / per_node]; }
    PORTABLE int feature(i64 pair) const { return features[pair % n_listed]; }
};

// The record of gputree/backends/histogram.py. Each pair has a run of bins, of which the last is for missing values.
struct Histogram {
    Pairs pairs;
    const i64* offsets;        // [n_listed + 1]
    const i64* range_offsets;  // [n_listed]
    void* sums;                // of the criterion's type: [bin sums, n_bins]
    i64 n_bins;
    i64* low;
    i64* high;

    PORTABLE i64 start(i64 pair) const {
        return pair / pairs.n_listed * offsets[pairs.n_listed] + offsets[pair % pairs.n_listed];
    }
    PORTABLE int width(i64 pair) const {
        i64 listed = pair % pairs.n_listed;
        return (int)(offsets[listed + 1] - offsets[listed]);
    }
    PORTABLE i64 first_range(i64 pair) const { return range_offsets[pair % pairs.n_listed]; }
};

// One pair's bins, once each holds the sums up to and including itself.
template <class Criterion>
struct RunningSums {
    using Sum = typename Criterion::Sum;
    const Dimensions& dims;
    const Sum* sums;
    i64 stride;
    int missing;  // the bin of missing values

    PORTABLE RunningSums(const Histogram& histogram, i64 pair, const Dimensions& dims)
        : dims(dims),
          sums((const Sum*)histogram.sums + histogram.start(pair)),
          stride(histogram.n_bins),
          missing(histogram.width(pair) - 1) {}

    PORTABLE Sum through(int index, int bin) const { return bin < 0 ? 0 : sums[index * stride + bin]; }
    PORTABLE Sum weight_through(int bin) const {
        return Criterion::weight_of(dims, [&](int index) { return through(index, bin); });
    }
    PORTABLE int rows_through(int bin) const {
        return Criterion::rows_of(dims, [&](int index) { return through(index, bin); });
    }

    PORTABLE Sum inside(int index, int bin) const { return through(index, bin) - through(index, bin - 1); }
    PORTABLE Sum weight_inside(int bin) const { return weight_through(bin) - weight_through(bin - 1); }
    PORTABLE int rows_inside(int bin) const { return rows_through(bin) - rows_through(bin - 1); }

    // What lies left of a cut after `bin`.
    PORTABLE Sum left(int index, int bin, bool missing_left) const {
        return through(index, bin) + (missing_left ? inside(index, missing) : 0);
    }
    PORTABLE Sum left_weight(int bin, bool missing_left) const {
        return weight_through(bin) + (missing_left ? weight_inside(missing) : 0);
    }
};

// One bin, and what lies left of it, as the bounds read them.
template <class Criterion>
struct BinView {
    const RunningSums<Criterion>& bins;
    int bin;
    bool missing_left;

    PORTABLE double before(int target) const { return (double)bins.left(target, bin - 1, missing_left); }
    PORTABLE double weight_before() const { return (double)bins.left_weight(bin - 1, missing_left); }
    PORTABLE double inside(int index) const { return (double)bins.inside(index, bin); }
    PORTABLE double weight_inside() const { return (double)bins.weight_inside(bin); }
};
