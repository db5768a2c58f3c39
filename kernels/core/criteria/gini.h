// Gini impurity: the squared error of the classes' indicators.
#pragma once
#include "../classification.h"

template <class Sum>
struct Gini : Classification<Sum>, SquaredScore {
    // What a class's share adds to a node's impurity.
    PORTABLE static double impurity_term(double share) { return share * (1.0 - share); }
};
