#include "steps.h"

#include "histogram.h"

namespace {

// Calls body(rows, count) on blocks of a node's rows.
template <class Body>
void for_blocks(Fit& fit, int thread, NodeRows nodes, i64 node, Body body) {
    for (i64 first = 0; first < nodes.n_rows[node]; first += BLOCK_ROWS) {
        body(nodes.rows(node) + first, (int)std::min<i64>(BLOCK_ROWS, nodes.n_rows[node] - first));
        fit.count_work(thread, BLOCK_ROWS * fit.problem.targets.dims.n_outputs);
    }
}

Targets targets_in(const Fit& fit, Scale scale) {
    Targets targets = fit.problem.targets;
    targets.scale = scale;
    return targets;
}

}  // namespace

void target_ranges(Fit& fit, NodeRows nodes, double* low, double* high, double* weight) {
    const Targets& targets = fit.problem.targets;
    fit.pool.for_each(0, nodes.count, [&](i64 node, int thread) {
        for_blocks(fit, thread, nodes, node, [&](const int* rows, int count) {
            for (int output = 0; targets.values && output < targets.dims.n_outputs; ++output) {
                i64 cell = targets.at(node, output);
                double least = low[cell], greatest = high[cell];
                for (int i = 0; i < count; ++i) {
                    double value = targets.values[targets.at(rows[i], output)];
                    least = lesser(value, least), greatest = greater(value, greatest);
                }
                low[cell] = least + 0.0, high[cell] = greatest + 0.0;  // never -0.0
            }
            double total = weight[node];
            for (int i = 0; i < count; ++i) {
                double own = targets.dims.weighted ? targets.weights[rows[i]] : 1.0;
                total = targets.dims.whole ? total + own : greater(own, total);
            }
            weight[node] = total;
        });
    });
}

void node_sums(Fit& fit, NodeRows nodes, Scale scale, i64* sums) {
    Targets targets = targets_in(fit, scale);
    const Dimensions& dims = targets.dims;
    with_criterion(fit.problem, [&](auto kind) {
        using Criterion = typename decltype(kind)::type;
        fit.pool.for_each(0, nodes.count, [&](i64 place, int thread) {
            int node = (int)place;
            std::vector<Words> own(dims.n_node_sums);
            for_blocks(fit, thread, nodes, node, [&](const int* rows, int count) {
                for (const int* row = rows; row < rows + count; ++row) {
                    Words weight = Criterion::COUNTING ? Words{1.0, 0.0} : targets.words(*row, node, 1.0, 0.0);
                    for (int output = 0; output < dims.n_outputs; ++output) {
                        if constexpr (Criterion::IS_REGRESSION) {
                            double target = Criterion::fixed_target(targets, *row, node, output);
                            own[output].add(targets.words(*row, node, target,
                                                          Criterion::least_target(targets, *row, node, output)));
                            own[dims.n_outputs + output].add(
                                targets.words(*row, node, Criterion::spread(targets, target, node, output), 0.0));
                        } else {
                            own[Criterion::class_of(targets, *row, output)].add(weight);
                        }
                    }
                    if (Criterion::IS_REGRESSION) own.back().add(weight);
                }
            });
            for (i64 index = 0; index < dims.n_node_sums; ++index) {
                sums[index * nodes.count + node] = (i64)own[index].coarse;
                if (Criterion::IS_REGRESSION || !dims.whole)
                    sums[(dims.n_node_sums + index) * nodes.count + node] = (i64)own[index].fine;
            }
        });
    });
}

void feature_ranges(Fit& fit, NodeRows nodes, const int* features, int per_node, i64* low, i64* high,
                    bool* has_missing) {
    fit.pool.for_each(0, nodes.count, [&](i64 node, int thread) {
        std::vector<ValueRange> ranges(per_node);
        for_blocks(fit, thread, nodes, node, [&](const int* rows, int count) {
            for (int i = 0; i < per_node; ++i) ranges[i].add(fit, rows, count, features[node * per_node + i]);
            fit.count_work(thread, (i64)count * per_node);
        });
        for (i64 i = 0, pair = node * per_node; i < per_node; ++i, ++pair) {
            if (ranges[i].low <= ranges[i].high) low[pair] = key_of(ranges[i].low), high[pair] = key_of(ranges[i].high);
            has_missing[pair] = ranges[i].has_missing;
        }
    });
}

void histogram(Fit& fit, NodeRows nodes, Scale scale, const int* features, int per_node, void* sums, i64 n_bins) {
    Targets targets = targets_in(fit, scale);
    std::vector<int> planes;
    for (int index = 0; index < targets.dims.n_bin_sums; ++index) planes.push_back(index);
    with_criterion(fit.problem, [&](auto kind) {
        using Criterion = typename decltype(kind)::type;
        auto* own = (typename Criterion::Sum*)sums;
        Layout layout;
        for (int node = 0; node < nodes.count; ++node, features += per_node, own += layout.n_bins()) {
            layout.set(fit.bins, features, per_node);
            build_histogram<Criterion>(
                fit, 0, {targets, node, fit.binned.codes.data(), nodes.rows(node), (int)nodes.n_rows[node]}, layout,
                planes, own, n_bins);
        }
    });
}

void refine(Fit& fit, NodeRows nodes, Scale scale, OpenBins bins, void* sums, i64* low, i64* high) {
    Targets targets = targets_in(fit, scale);
    std::vector<i64> starts;  // of the bins of one feature in one node, whose rows are read once
    for (i64 bin = 0; bin < bins.count; ++bin)
        if (!bin || bins.node[bin] != bins.node[bin - 1] || bins.feature[bin] != bins.feature[bin - 1])
            starts.push_back(bin);
    starts.push_back(bins.count);
    with_criterion(fit.problem, [&](auto kind) {
        using Criterion = typename decltype(kind)::type;
        using Sum = typename Criterion::Sum;
        fit.pool.for_each(0, starts.size() - 1, [&](i64 pair, int thread) {
            i64 first = starts[pair], end = starts[pair + 1];
            int node = (int)bins.node[first];
            for_blocks(fit, thread, nodes, node, [&](const int* rows, int count) {
                double values[BLOCK_ROWS];
                fit.gather(rows, count, (int)bins.feature[first], values);
                for (int i = 0; i < count; ++i) {
                    i64 key = key_of(values[i]);
                    if ((key < bins.low[first]) | (key > bins.high[end - 1])) continue;
                    i64 bin = std::lower_bound(bins.high + first, bins.high + end, key) - bins.high;
                    if (key < bins.low[bin]) continue;
                    i64 place = bin * MAX_BINS + 1 + (((u64)key - bins.low[bin]) >> bins.shift[bin]);
                    low[place] = std::min(low[place], key), high[place] = std::max(high[place], key);
                    Criterion::bin_increments(targets, rows[i], node, [&](int index, Sum amount) {
                        ((Sum*)sums)[index * bins.count * MAX_BINS + place] += amount;
                    });
                }
            });
        });
    });
}

void partition_nodes(Fit& fit, NodeRows nodes, const std::vector<Split>& splits, i64* record) {
    Buffer<int> spare(fit.memory);
    Buffer<u8> sides(fit.memory);
    for (i64 node = 0; node < nodes.count; ++node) {
        int n_rows = (int)nodes.n_rows[node];
        Partition own = route(fit, 0, splits[node], nodes.rows(node), nullptr, n_rows, sides.room(n_rows));
        // Each side stays in rising order, in which a mapped file is read quickest.
        int *rows = nodes.rows(node), *rights = spare.room(n_rows - own.n_left + 1);
        for (int i = 0, n_left = 0; i < n_rows; ++i) rows[n_left] = rights[i - n_left] = rows[i], n_left += sides[i];
        std::copy_n(rights, n_rows - own.n_left, rows + own.n_left);
        record[node] = own.n_left, record[nodes.count + node] = own.n_missing;
        record[2 * nodes.count + node] = own.below == own.below ? key_of(own.below) : EMPTY_HIGH;
        record[3 * nodes.count + node] = key_of(own.above);
    }
}
