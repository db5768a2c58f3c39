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

// Finds each row's side. `codes` are those of these rows, or null.
Partition route(Fit& fit, int thread, const Split& split, const int* rows, const u8* codes, int n_rows, u8* goes_left);

// An array with so many bytes for each of a node's rows.
struct RowArray {
    void* data;
    i64 width;
};

// Puts the left rows first, by swapping those that are on the wrong side. Their order cannot show in a tree.
void move_rows(Fit& fit, int thread, const u8* goes_left, int n_rows, int n_left,
               std::initializer_list<RowArray> arrays);
