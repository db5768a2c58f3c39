// Open bins, from the scan that finds them to the refinement that closes them.
#pragma once
#include "../core/types.h"

// A pair that has open bins. A small bin will be sorted, and a large one histogrammed again.
struct OpenPair {
    int pair;
    int node;
    int feature;
    int n_open;
    int n_large;
    int small_rows;
};

// Where an open pair's bins, finer histograms and collected rows begin.
struct PairStart {
    int pair;
    int first_open;
    int first_large;
    int first_member;
};

// All the open bins of one feature in one node, in rising order. One pass over the node's rows fills them.
struct Pass {
    int node;
    int feature;
    int first_open;
    int n_open;
};

struct OpenBin {
    i64 low;  // keys; both ends belong to the bin
    i64 high;
    int pair;
    int bin;
    int n_rows;
    int first_member;
    int large;  // its pair in the finer histogram, or -1
    int shift;  // a key's bin there is 1 + ((key - low) >> shift)
};
