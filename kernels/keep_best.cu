// Folds candidates, in any order, into each node's best split.
#include "candidates.cuh"

// `winner` is -1 for a node whose best split still stands.
extern "C" __global__ void elect(const Candidate* candidates, int n_candidates, const Candidate* best, int* winner) {
    i64 number = thread_number();
    if (number >= n_candidates) return;
    Candidate own = candidates[number];
    if (own.place < 0 || !own.beats(best[own.place])) return;
    // No candidate changes while this runs, so swapping an index is enough.
    for (int seen = -1;;) {
        int holder = atomicCAS(winner + own.place, seen, (int)number);
        if (holder == seen || !own.beats(candidates[holder])) return;
        seen = holder;
    }
}

// `sets` is null for numeric candidates, and `best_sets` if no feature is categorical.
extern "C" __global__ void adopt(const Candidate* candidates, const u32* sets, int n_places, int* winner,
                                 Candidate* best, u32* best_sets) {
    i64 place = thread_number();
    if (place >= n_places || winner[place] < 0) return;
    i64 number = winner[place];
    winner[place] = -1;
    best[place] = candidates[number];
    for (int word = 0; best_sets && word < SET_WORDS; ++word)
        best_sets[place * SET_WORDS + word] = sets ? sets[number * SET_WORDS + word] : 0;
}
