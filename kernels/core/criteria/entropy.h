// Entropy. Scores are in nats.
#pragma once
#include "../classification.h"

template <class Sum>
struct Entropy : Classification<Sum>, DivergenceScore {};
