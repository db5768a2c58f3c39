// Walks each row to its leaf. One thread a row.
#include "../core/keys.h"
#include "category_sets.cuh"
#include "warp.cuh"

struct Node {
    // The key of the threshold. Above MISSING_KEY, it is that plus one plus the number of a set of categories.
    i64 cut;
    int question;  // twice the feature, plus one if missing values go left
    int left;      // the right child is the next node; negative at a leaf
};

extern "C" __global__ void find_leaves(Matrix X, i64 n_rows, const Node* __restrict__ nodes, CategorySets sets,
                                       i64* leaves) {
    i64 row = thread_number();
    if (row >= n_rows) return;
    int number = 0;
    for (Node node = nodes[0]; node.left >= 0; node = nodes[number]) {
        i64 key = X.key(row, node.question / 2);
        bool left = key <= node.cut, missing_left = node.question % 2;
        if (key == MISSING_KEY) left = missing_left;
        else if (node.cut > MISSING_KEY)
            left = sets.has(node.cut - MISSING_KEY - 1, (int)value_of(key)) != missing_left;
        number = node.left + !left;
    }
    leaves[row] = number;
}
