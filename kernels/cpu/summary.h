// One node: its fixed point, its sums and its value, by the rules of kernels/core/node.h.
#pragma once
#include "../core/categories.h"
#include "../core/scorer.h"
#include "fit.h"

// A search sees only the classes that the node has: target t is class present[t]. To kernels/core/ it is node 0.
template <class Criterion>
class Node {
   public:
    explicit Node(Fit& fit, int thread)
        : fixed(fit.memory),
          targets(fit.problem.targets),
          fit_(fit),
          thread_(thread),
          n_outputs_(targets.dims.n_outputs) {
        const Dimensions& dims = targets.dims;
        for (auto* own : {&low_, &high_, &offset_, &highest_}) own->resize(n_outputs_);
        for (auto* own : {&sums, &means, &square_weights}) own->resize(dims.n_targets);
        words_.resize(dims.n_node_sums), counts_.resize(dims.n_targets), place_.resize(dims.n_targets);
        for (int output = 0; Criterion::IS_REGRESSION && output < n_outputs_; ++output) present.push_back(output);
        targets.scale = {&shifts.weight, &shifts.target,  &shifts.max_target, low_.data(),
                         offset_.data(), highest_.data(), means.data()};
        frontier = {targets,
                    &n_rows,
                    sums.data(),
                    &weight,
                    &path,
                    &margin_,
                    nullptr,
                    nullptr,
                    &bounds_.lower,
                    &bounds_.upper,
                    fit.problem.monotonic,
                    (int)std::min<i64>(fit.problem.rules.min_samples_leaf, 0x7fffffff)};
        if (fit.problem.rules.min_weight_fraction_leaf) frontier.min_leaf_weight = &min_leaf_weight;
    }
    Node(const Node&) = delete;

    // Only `describe` needs the second words.
    template <bool SECOND_WORDS>
    void sum(const int* node_rows, int count) {
        rows = node_rows, n_rows = count;
        if (Criterion::IS_REGRESSION || !targets.dims.whole) choose_scale();
        if constexpr (Criterion::IS_REGRESSION) sum_outputs<SECOND_WORDS>();
        else sum_classes<SECOND_WORDS>();
        fit_.count_work(thread_, 2ll * count * n_outputs_);
    }

    struct Description {
        double weight;
        double impurity;
    };

    // Calls set(output, class, value) for each class that the node has, or with class 0 for each regression output.
    template <class Set>
    Description describe(Set set) const {
        double impurity = 0.0, fine_weight = 0.0;
        for (int output = 0, first = 0, end = 0; output < n_outputs_; ++output, first = end) {
            if constexpr (Criterion::IS_REGRESSION) {
                OutputSummary own = {low_[output], 0.0};
                if (low_[output] < high_[output])
                    own = summarise_output<Criterion>(targets, 0, output, words_[output], words_[n_outputs_ + output],
                                                      words_.back());
                set(output, 0, own.value);
                impurity += own.impurity, fine_weight = both_words(words_.back());
            } else {
                end = end_of_output(output, first);
                OutputSummary own = summarise_classes<Criterion>(
                    first, end, [&](int place) { return words_[present[place]]; },
                    [&](int place, double share) {
                        set(output, present[place] - targets.first_target[output], share);
                    });
                impurity += own.impurity;
                if (!output) fine_weight = own.value;
            }
        }
        return {scaled(fine_weight, -shifts.weight), impurity / n_outputs_};
    }

    // Makes `frontier` this node's.
    void prepare_search(u64 node_path, Bounds bounds) {
        Dimensions& dims = frontier.targets.dims;
        path = node_path, bounds_ = bounds, dims.n_targets = (int)present.size();
        double greatest_offset = 0.0;
        total_squares = 0.0;
        for (int target = 0; target < dims.n_targets; ++target) {
            double offset = Criterion::offset(targets, 0, target), sum = words_[present[target]].coarse;
            sums[target] = sum, means[target] = sum / weight, place_[present[target]] = target;
            square_weights[target] = sum > 0.0 ? Criterion::weigh_square(1.0, means[target], offset) : 0.0;
            greatest_offset = greater(offset, greatest_offset), total_squares += sum * sum;
        }
        margin_ = rounding_margin<Criterion>(dims, weight, shifts.max_target + greatest_offset);
        if (!Criterion::IS_REGRESSION) dims.n_bin_sums = dims.n_targets + dims.weighted;
        if (Criterion::IS_REGRESSION && frontier.monotonic)
            bounds_ = {scaled(bounds.lower - low_[0], shifts.target), scaled(bounds.upper - low_[0], shifts.target)};
    }

    // After `prepare_search`, and for regression the second words.
    void prepare_penalty() {
        if constexpr (Criterion::IS_REGRESSION) {
            impurity = impurity_as_score<Criterion>(dims(), shifts, describe([](int, int, double) {}).impurity, weight);
        } else {
            impurity = 0.0;
            for (int output = 0, first = 0, end; output < n_outputs_; ++output, first = end)
                end = end_of_output(output, first),
                impurity += isolating_score<Criterion>(&sums[first], end - first, weight);
        }
    }

    // Of some of its rows.
    void load(const int* some, int count, FixedRows& loaded) const {
        const Targets own = targets;
        i64 n_outputs = n_outputs_;
        double* weights = own.dims.weighted ? loaded.weights.room(count) : nullptr;
        for (int i = 0; weights && i < count; ++i) weights[i] = own.weight(some[i], 0);
        if constexpr (Criterion::IS_REGRESSION) {
            double* amounts = loaded.amounts.room(count * n_outputs);
            for (int i = 0; i < count; ++i)
                for (int output = 0; output < n_outputs; ++output)
                    *amounts++ = Criterion::weighed_target(own, some[i], 0, output, weights ? weights[i] : 1.0);
        } else {
            int* labels = loaded.labels.room(count * n_outputs);
            for (int output = 0; output < n_outputs; ++output)
                for (int i = 0; i < count; ++i)
                    labels[i * n_outputs + output] = place_[Criterion::class_of(own, some[i], output)];
        }
    }

    const Dimensions& dims() const { return frontier.targets.dims; }
    // The place among all bin sums of one of those that a search sees.
    int plane(int index) const {
        return Criterion::IS_REGRESSION ? index : index < dims().n_targets ? present[index] : targets.dims.n_targets;
    }

    const int* rows = nullptr;
    int n_rows = 0;
    bool pure = false;
    Shifts shifts = {0, 0, 1.0};
    double weight = 0.0;  // in fixed point, as are the next two
    double min_leaf_weight = 0.0;
    double impurity = 0.0;  // only if a feature is penalised
    u64 path = 0;
    std::vector<int> present;
    std::vector<double> sums, means, square_weights;
    double total_squares = 0.0;
    FixedRows fixed;  // of all its rows, where a search loads them
    Targets targets;  // with all classes
    Frontier frontier;

   private:
    int end_of_output(int output, int place) const {
        while (place < (int)present.size() && targets.output_of_target[present[place]] == output) ++place;
        return place;
    }

    // Calls body(first, end, merge). Other threads may take part, so it keeps what it finds by merge(function).
    template <class Body>
    void for_blocks(Body body) {
        int block = n_outputs_ > 1 ? BLOCK_ROWS : 16 * BLOCK_ROWS;
        if (n_rows <= block) return body(0, n_rows, [](auto keep) { keep(); });
        std::mutex mutex;
        fit_.for_runs(thread_, n_rows, fit_.n_parts((i64)n_rows * n_outputs_), [&](int first, int end, int thread) {
            for (int count; first < end; first += count) {
                count = std::min(block, end - first);
                body(first, first + count, [&](auto keep) { std::lock_guard<std::mutex>{mutex}, keep(); });
                fit_.count_work(thread, (i64)count * n_outputs_);
            }
        });
    }

    void choose_scale() {
        const Dimensions& dims = targets.dims;
        int n_ranges = Criterion::IS_REGRESSION ? n_outputs_ : 0;
        for (int output = 0; output < n_ranges; ++output) low_[output] = HUGE_VAL, high_[output] = -HUGE_VAL;
        double total = dims.weighted ? 0.0 : n_rows, widest = 0.0;
        auto join = [&](double a, double b) { return dims.whole ? a + b : greater(a, b); };
        for_blocks([&](int first, int end, auto merge) {
            for (int output = 0; output < n_ranges; ++output) {
                double low = HUGE_VAL, high = -HUGE_VAL;
                for (int i = first; i < end; ++i) {
                    double value = targets.values[targets.at(rows[i], output)];
                    low = lesser(value, low), high = greater(value, high);
                }
                merge([&] {
                    low_[output] = lesser(low, low_[output]) + 0.0, high_[output] = greater(high, high_[output]);
                });
            }
            if (!dims.weighted) return;
            double own = 0.0;
            for (int i = first; i < end; ++i) own = join(targets.weights[rows[i]], own);
            merge([&] { total = join(own, total); });
        });
        for (int output = 0; output < n_ranges; ++output) widest = greater(high_[output] - low_[output], widest);
        shifts = choose_shifts<Criterion>(dims, n_rows, total, widest), pure = widest == 0.0;
        if constexpr (Criterion::IS_REGRESSION)
            for (int output = 0; output < n_ranges; ++output) {
                offset_[output] = Criterion::choose_offset(low_[output], high_[output], shifts.target);
                highest_[output] = highest_target(low_[output], high_[output], shifts.target);
            }
    }

    template <bool SECOND_WORDS>
    void sum_outputs() {
        std::fill(words_.begin(), words_.end(), Words{0.0, 0.0});
        for_blocks([&](int first, int end, auto merge) {
            const Targets own = targets;
            for (int output = 0; output < (pure ? 0 : n_outputs_); ++output) {
                Words sum = {0.0, 0.0}, spread = sum;
                for (int i = first; i < end; ++i) {
                    int row = rows[i];
                    double target = Criterion::fixed_target(own, row, 0, output);
                    Words words = own.words(row, 0, target, Criterion::least_target(own, row, 0, output));
                    sum.add({words.coarse, SECOND_WORDS ? words.fine : 0.0});
                    if (SECOND_WORDS) spread.add(own.words(row, 0, Criterion::spread(own, target, 0, output), 0.0));
                }
                merge([&] { words_[output].add(sum), words_[n_outputs_ + output].add(spread); });
            }
            Words sum = {own.dims.weighted ? 0.0 : end - first, 0.0};
            for (int i = first; own.dims.weighted && i < end; ++i) sum.add(own.words(rows[i], 0, 1.0, 0.0));
            merge([&] { words_.back().add(sum); });
        });
        weight = words_.back().coarse;
    }

    // The work follows the rows, however many classes there are.
    template <bool SECOND_WORDS>
    void sum_classes() {
        const Targets own = targets;
        int *counts = counts_.data(), n = n_rows;
        for (int target : present) words_[target] = {0.0, 0.0}, counts[target] = 0;
        present.clear();
        if (own.dims.n_targets == 2 && n_outputs_ == 1) {
            int n_second = 0;
            for (int i = 0; i < n; ++i) n_second += own.labels[rows[i]];
            counts[0] = n - n_second, counts[1] = n_second;
            for (int target : {0, 1})
                if (counts[target]) present.push_back(target);
        } else {
            for (int output = 0; output < n_outputs_; ++output)
                for (int i = 0; i < n; ++i)
                    if (int target = Criterion::class_of(own, rows[i], output); !counts[target]++)
                        present.push_back(target);
            std::sort(present.begin(), present.end());
        }
        if constexpr (Criterion::COUNTING) {
            for (int target : present) words_[target].coarse = counts[target];
        } else {
            for (int i = 0; i < n; ++i) {
                Words words = SECOND_WORDS ? own.words(rows[i], 0, 1.0, 0.0) : Words{own.weight(rows[i], 0), 0.0};
                for (int output = 0; output < n_outputs_; ++output)
                    words_[Criterion::class_of(own, rows[i], output)].add(words);
            }
        }
        int& n_first = frontier.targets.dims.n_first_classes;
        for (n_first = 0, weight = 0.0; n_first < (int)present.size() && present[n_first] < own.dims.n_first_classes;)
            weight += words_[present[n_first++]].coarse;
        pure = (int)present.size() == n_outputs_;
    }

    Fit& fit_;
    const int thread_, n_outputs_;
    std::vector<double> low_, high_, offset_, highest_;
    std::vector<Words> words_;
    std::vector<int> counts_, place_;
    double margin_ = 0.0;
    Bounds bounds_ = {0.0, 0.0};
};
