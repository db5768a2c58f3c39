// Gini impurity: the squared error of the classes' indicators.
#pragma once
#include "../classification.h"

template <class Sum>
struct Gini : Classification<Sum>, SquaredScore {};
