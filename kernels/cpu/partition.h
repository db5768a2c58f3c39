// Applies a split to a node's rows.
#pragma once
#include "search.h"

// What applying a split showed.
struct Partition {
    int n_left = 0;
    int n_missing = 0;
    // The values that flank a numeric cut: the greatest on the left and the least on the right, or NaN for none.
    double below = NAN;
    double above = NAN;
};

// Puts the left rows first, each side still in order. `spare` has room for all rows, and `goes_left` may be null.
Partition partition(Fit& fit, int thread, const Split& split, int* rows, int n_rows, int* spare, u8* goes_left);
