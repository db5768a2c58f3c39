// Half of the criteria, apart from grow.cpp only so that the two files compile at the same time.
#include "subtree.h"

template class Grower<Entropy<u32>>;
template class Grower<Entropy<u64>>;
template class Grower<Poisson<u64>>;
