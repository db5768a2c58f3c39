// Open bins, from the scan that finds them to the refinement that settles them.
#pragma once
#include "types.cuh"

// A line that has open bins. A small bin will be sorted, and a large one histogrammed again.
struct OpenLine {
    int line;
    int place;
    int n_spans;
    int n_large;
    int small_rows;
};

// Where an open line's spans, second histograms and collected rows begin.
struct Route {
    int line;
    int node;
    int first_span;
    int n_spans;
    int first_large;
    int first_member;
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
