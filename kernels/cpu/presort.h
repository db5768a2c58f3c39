// Each feature's order of a subtree's rows: sorted once at its root, and then only divided at each split.
#pragma once
#include "partition.h"
#include "sorted.h"

// A node's part of a list is where its rows lie among the subtree's.
class Presorted {
   public:
    static i64 bytes_for(const Problem& problem, int n_rows) { return (i64)sizeof(u32) * n_rows * problem.n_features; }

    Presorted(Fit& fit, int thread, const int* rows, int n_rows, Reservation reserved);

    RankList list(int feature, const int* rows) const { return {place(feature, rows)}; }

    // A processor cannot foresee the jump from one short list to the next.
    void prefetch_list(int feature, const int* rows, int n_rows) const {
        constexpr int LINE_ENTRIES = 16, MOST_ENTRIES = 512, CACHED_ENTRIES = 1 << 17;
        if ((i64)n_rows_ * n_features_ < CACHED_ENTRIES) return;
        const u32* entries = place(feature, rows);
        for (int i = 0; i < std::min(n_rows, MOST_ENTRIES); i += LINE_ENTRIES) prefetch(entries + i);
        prefetch(entries + n_rows - 1);
    }

    // The sides of a numeric split of the exact splitter, which its list shows without reading each row.
    Partition route(const Fit& fit, const Split& split, const int* rows, int n_rows, u8* goes_left) const;

    // `moves` says where each position's row goes. It starts as if none moved, and is then swapped as the rows are.
    static void start_moves(int n_rows, int n_left, u32* moves);
    void divide(Fit& fit, int thread, const int* rows, int n_rows, const u32* moves);

   private:
    u32* place(int feature, const int* rows) const { return &entries_[(i64)feature * n_rows_ + (rows - rows_)]; }

    Reservation reserved_;
    Buffer<u32> entries_;
    const int* rows_;
    int n_rows_, n_features_;
};
