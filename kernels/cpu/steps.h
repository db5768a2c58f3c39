// The steps of gputree/backends/interface.py that read rows, for a fit whose rows are sharded or streamed.
#pragma once
#include "partition.h"

// Node i has the rows from order[start[i]] on. In a shard it may have none.
struct NodeRows {
    int* order;
    const i64 *start, *n_rows;
    i64 count;

    int* rows(i64 node) const { return order + start[node]; }
};

// The outputs are laid out as the Python records are, and start as the record of no rows.
// `scale` has an entry for each of the nodes.

void target_ranges(Fit& fit, NodeRows nodes, double* low, double* high, double* weight);

void node_sums(Fit& fit, NodeRows nodes, Scale scale, i64* sums);

// `features` is [nodes, per_node], here and below.
void feature_ranges(Fit& fit, NodeRows nodes, const int* features, int per_node, i64* low, i64* high,
                    bool* has_missing);

void histogram(Fit& fit, NodeRows nodes, Scale scale, const int* features, int per_node, void* sums, i64 n_bins);

struct OpenBins {
    const i64 *node, *feature, *low, *high;
    const u64* shift;
    i64 count;
};

void refine(Fit& fit, NodeRows nodes, Scale scale, OpenBins bins, void* sums, i64* low, i64* high);

// `record` is [4, nodes]: the fields of the Python `Partition`.
void partition_nodes(Fit& fit, NodeRows nodes, const std::vector<Split>& splits, i64* record);
