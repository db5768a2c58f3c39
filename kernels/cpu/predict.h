// Walks rows to their leaves.
#pragma once
#include "../core/keys.h"
#include "threads.h"

// The arrays of gputree.Tree. Users may edit them, so nothing in them is trusted but their lengths.
struct TreeArrays {
    i64 n_nodes, n_sets, n_codes;
    const i64 *children_left, *children_right, *feature;
    const double* threshold;
    const u8* missing_go_to_left;
    const i64 *category_set, *category_offsets;
    const int* category_codes;
};

// X need not be aligned. At most `max_bytes` are allocated. Throws std::invalid_argument if a row comes to a
// malformed node.
void find_leaves(const TreeArrays& tree, const Matrix& X, i64 n_rows, i64 n_features, i64 max_bytes, Pool& pool,
                 i64* leaves);
