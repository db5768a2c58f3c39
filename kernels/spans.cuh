// Open bins, from the scan that finds them to the refinement that settles them.
#pragma once
#include "types.cuh"

// A line that has open bins. A small bin will be sorted, and a large one histogrammed again.
struct OpenLine {
    int line;
    int place;
    int feature;
    int n_spans;
    int n_large;
    int small_rows;
};

// Where an open line's spans, second histograms and collected rows begin.
struct LineStart {
    int line;
    int first_span;
    int first_large;
    int first_member;
};

// All the spans of one feature in one node, which one pass over the node's rows fills.
struct Route {
    int node;
    int feature;
    int first_span;
    int n_spans;
};

// An open bin. The spans of a route are in rising order.
struct Span {
    i64 low;  // keys; both ends belong to the span
    i64 high;
    int line;
    int bin;
    int count;
    int first_member;
    int large;  // its second histogram, or -1
    int shift;  // a key's bin there is 1 + ((key - low) >> shift)
};
