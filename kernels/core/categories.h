// The rules of a search for a set of categories, as in gputree/backends/numpy/categories.py.
#pragma once
#include "types.h"

// Up to this many categories in a node (missing is one), every set is tried.
constexpr int MAX_ENUMERATED_CATEGORIES = 8;
// A cut of an order has the rank `target * ORDER_RANKS + position`, and a subset that of its bits.
constexpr i64 ORDER_RANKS = 1ll << 32;

// What a penalised column's best score counts for: less the share of the node's weight times impurity that so many
// groups would explain in noise. Minus infinity if nothing is left.
PORTABLE double counted_score(double score, double impurity, i64 n_groups, i64 n_rows) {
    if (n_groups >= n_rows) return minus_infinity();
    double counted = score - impurity * ((n_groups - 1.0) / (n_rows - 1.0));
    return counted > 0.0 ? counted : minus_infinity();
}
