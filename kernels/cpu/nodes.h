// The nodes of growing trees, and the arrays that they end in.
#pragma once
#include <deque>

#include "grow.h"
#include "simd.h"
#include "summary.h"

// It holds no value: those are summed from its rows at the end, straight into the tree.
struct TreeNode {
    int* rows;
    int n_rows;
    int feature = -1;
    TreeNode* children = nullptr;  // two
    union {
        double threshold = 0.0;
        i64 set;  // where its size, and then its codes, lie in its thread's `sets`
    };
    int thread = 0;
    bool missing_left = false;
    u8 float32_ties = 0;
};

// One thread's records. They are part of the tree, which a memory limit does not count.
struct alignas(128) ThreadNodes {
    TreeNode* add_children(int* rows, int n_rows, int n_left) {
        if (blocks.empty() || blocks.back().size() + 2 > blocks.back().capacity()) {
            blocks.emplace_back();
            blocks.back().reserve(size_t(64) << std::min<size_t>(blocks.size(), 8));
        }
        std::vector<TreeNode>& block = blocks.back();
        for (int side : {0, 1}) {
            TreeNode& child = block.emplace_back();
            child.rows = rows + side * n_left, child.n_rows = side ? n_rows - n_left : n_left;
        }
        n_nodes += 2;
        return &block.back() - 1;
    }

    std::vector<std::vector<TreeNode>> blocks;
    std::deque<int> sets;
    i64 n_nodes = 0, n_sets = 0;
    std::atomic<i64> rows_in_leaves{0};
};

// Clips each value to its node's monotonic bounds, from the roots down.
inline void bound_values(const Problem& problem, const Growth& growth, i64 n_nodes, const GrownTree& tree) {
    int width = problem.max_classes;
    auto value = [&](i64 node) -> double& { return tree.value[(node + 1) * width - 1]; };
    std::deque<Bounds> waiting;
    for (const Root& root : growth.roots) waiting.push_back(root.bounds);
    for (i64 node = 0; node < n_nodes; ++node, waiting.pop_front()) {
        Bounds bounds = waiting.front();
        if (i64 left = tree.children_left[node]; left >= 0)
            for (bool is_right : {false, true})
                waiting.push_back(
                    bounds.of_child(is_right, problem.monotonic[tree.feature[node]], value(left), value(left + 1)));
        if (bounds.clip(value(node)) == value(node)) continue;
        value(node) = bounds.clip(value(node));
        if (width == 2) tree.value[2 * node] = 1.0 - value(node);
    }
}

// Numbers the nodes level by level, and writes all but their sums. For now, `children_right` gets where each node's
// rows start.
inline void write_splits(Fit& fit, const std::vector<TreeNode>& roots, const std::vector<ThreadNodes>& records,
                         i64 n_nodes, const GrownTree& tree) {
    // Before that it is the queue of nodes, which would otherwise take memory beside the tree.
    i64 *queue = tree.children_right, n_queued = 0, n_sets = 0, n_codes = 0;
    for (const TreeNode& root : roots) queue[n_queued++] = (i64)&root;
    tree.category_offsets[0] = 0;
    for (i64 node = 0; node < n_nodes; ++node) {
        if (node + 16 < n_queued) prefetch((const TreeNode*)queue[node + 16]);
        const TreeNode& record = *(const TreeNode*)queue[node];
        bool is_leaf = !record.children, by_set = !is_leaf && fit.problem.n_categories[record.feature];
        queue[node] = record.rows - fit.order;
        tree.children_left[node] = is_leaf ? -1 : n_queued;
        tree.category_set[node] = by_set ? n_sets : -1;
        tree.feature[node] = is_leaf ? -2 : record.feature;
        tree.threshold[node] = is_leaf ? -2.0 : by_set ? value_of(MISSING_KEY) : record.threshold;
        tree.missing_go_to_left[node] = record.missing_left, tree.float32_ties[node] = record.float32_ties;
        tree.n_node_samples[node] = record.n_rows;
        for (int side = 0; !is_leaf && side < 2; ++side) queue[n_queued++] = (i64)(record.children + side);
        if (by_set) {
            auto set = records[record.thread].sets.begin() + record.set;
            std::copy_n(set + 1, *set, tree.category_codes + n_codes);
            tree.category_offsets[++n_sets] = n_codes += *set;
        }
        fit.count_work(0, 16);
    }
}

// `node_of(thread)` gives a thread's Node. The records are freed before the values take their room.
template <class NodeOf>
void write_tree(Fit& fit, const Growth& growth, const std::vector<TreeNode>& roots, NodeOf node_of,
                std::vector<ThreadNodes>& records) {
    const Problem& problem = fit.problem;
    i64 n_nodes = roots.size(), n_sets = 0, n_codes = 0, n_outputs = problem.targets.dims.n_outputs;
    for (const ThreadNodes& some : records)
        n_nodes += some.n_nodes, n_sets += some.n_sets, n_codes += some.sets.size() - some.n_sets;
    GrownTree tree = growth.allocate(n_nodes, n_sets, n_codes);
    write_splits(fit, roots, records, n_nodes, tree);
    for (ThreadNodes& some : records) some.blocks.clear(), some.sets.clear();

    std::vector<i64> runs = {0};  // of nodes with about equal work
    for (i64 node = 0, cells = 0; node < n_nodes; ++node)
        if ((cells += (tree.n_node_samples[node] + 32) * n_outputs) >= 2 * problem.tuning.block_cells ||
            node == n_nodes - 1)
            runs.push_back(node + 1), cells = 0;
    fit.pool.for_each(0, runs.size() - 1, [&](i64 run, int thread) {
        auto& summed = node_of(thread);
        for (i64 node = runs[run]; node < runs[run + 1]; ++node) {
            summed.template sum<true>(fit.order + tree.children_right[node], (int)tree.n_node_samples[node]);
            auto [weight, impurity] = summed.describe([&](int output, int label, double value) {
                tree.value[(node * n_outputs + output) * problem.max_classes + label] = value;
            });
            tree.weighted_n_node_samples[node] = weight, tree.impurity[node] = impurity;
            tree.children_right[node] = tree.children_left[node] < 0 ? -1 : tree.children_left[node] + 1;
        }
    });
    if (problem.monotonic) bound_values(problem, growth, n_nodes, tree);
}
