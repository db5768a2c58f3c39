// Reading histograms. A *line* is the histogram of one feature in one node or span: [slots, N_CODES].
#pragma once
#include "statistics.cuh"

// A line after `accumulate`: each bin holds the sums up to and including itself.
struct Line {
    const Sum* sums;
    const Layout& layout;

    __device__ Sum through(int slot, int bin) const { return bin < 0 ? 0 : sums[slot * N_CODES + bin]; }

    __device__ Sum weight_through(int bin) const {
        if (layout.is_regression()) return through(layout.n_slots - 1 - layout.weighted, bin);
        Sum weight = 0;
        for (int slot = 0; slot < layout.n_first_classes; ++slot) weight += through(slot, bin);
        return weight;
    }

    __device__ int count_through(int bin) const {
        return COUNTING ? weight_through(bin) : through(layout.n_slots - 1, bin);
    }

    __device__ Sum inside(int slot, int bin) const { return through(slot, bin) - through(slot, bin - 1); }
    __device__ Sum weight_inside(int bin) const { return weight_through(bin) - weight_through(bin - 1); }
    __device__ int count_inside(int bin) const { return count_through(bin) - count_through(bin - 1); }

    // What lies left of a cut after `bin`.
    __device__ Sum left(int slot, int bin, bool missing_left) const {
        return through(slot, bin) + (missing_left ? inside(slot, MISSING_CODE) : 0);
    }
    __device__ Sum left_weight(int bin, bool missing_left) const {
        return weight_through(bin) + (missing_left ? weight_inside(MISSING_CODE) : 0);
    }
};

// Lines of nodes list the same features over and over; lines of spans list one each.
struct Histograms {
    Sum* sums;
    const int* places;    // of each owner; -1 for one that is there only to be subtracted
    const int* features;  // [n_listed]
    // [n_listed, N_CODES]: the extents of the bins. Null if cuts are codes.
    i64* low;
    i64* high;
    i64 n_lines;
    int lines_per_owner;
    int n_listed;

    __device__ int place(i64 line) const { return places[line / lines_per_owner]; }
    __device__ int feature(i64 line) const { return features[line % n_listed]; }
    __device__ i64 extent(i64 line, int bin) const { return line % n_listed * N_CODES + bin; }
    __device__ Sum* start(i64 line, const Layout& layout) const { return sums + line * layout.n_slots * N_CODES; }
    __device__ Line at(i64 line, const Layout& layout) const { return {start(line, layout), layout}; }
};
