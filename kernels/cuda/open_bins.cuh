// Open bins, from the scan that finds them to the refinement that closes them.
#pragma once
#include "../core/types.h"

struct OpenBin {
    int pair;
    int bin;
    int n_rows;
    int first_member;
    int n_collected;
};

// Zero before a round.
struct RoundCounts {
    u64 n_members;  // this and the next count what was asked for, which may be more than there is room for
    int n_bins;
    int largest_waiting;  // the rows of the largest open bin that found no room
};

// A round lists as many open bins as it has room for, and closes them. Their rows are their *members*.
struct Round {
    RoundCounts* counts;
    u32* waiting;  // [pairs, SET_WORDS], as are the next two
    u32* listed;
    int* first_listed;  // the place in `bins` of the first bin of each word of `listed`
    u8* any_listed;     // [pairs]
    OpenBin* bins;
    i64* keys;  // [2, max_members], as is the next; members pass from half to half as their bins get finer
    int* rows;
    int max_bins;
    int max_members;

    __device__ int n_bins() const { return min(counts->n_bins, max_bins); }
};
