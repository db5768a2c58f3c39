// Entropy. Scores are in nats.
#pragma once
#include "../classification.h"

template <class Sum>
struct Entropy : Classification<Sum>, DivergenceScore {
    static constexpr double UNIT = LN2;

    PORTABLE static double impurity_term(double share) {
        return share > 0.0 && share < 1.0 ? share * portable_log(share) / -LN2 : 0.0;
    }
};
