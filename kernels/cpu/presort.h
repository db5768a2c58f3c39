// Each feature's order of a subtree's rows: sorted once at its root, and then only divided at each split.
#pragma once
#include "sorted.h"

// A node's part of a list is where its rows lie among the subtree's.
class Presorted {
   public:
    static i64 bytes_for(const Problem& problem, int n_rows) { return (i64)sizeof(u32) * n_rows * problem.n_features; }

    Presorted(Fit& fit, int thread, const int* rows, int n_rows, Reservation reserved);

    RankList list(int feature, const int* rows) const { return {place(feature, rows)}; }

    // The node's rows have been divided. `goes_left` has the side of each at its former position.
    void divide(Fit& fit, int thread, const int* rows, int n_rows, const u8* goes_left, Buffer<u32>& moves);

   private:
    u32* place(int feature, const int* rows) const { return &entries_[(i64)feature * n_rows_ + (rows - rows_)]; }

    Reservation reserved_;
    Buffer<u32> entries_;
    const int* rows_;
    int n_rows_;
};
