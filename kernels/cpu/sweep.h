// A sweep moves rows to the left of a cut, a few at a time, and says at little cost whether the cut could score as much
// as is wanted. Each starts from the rows `before`, and is told how many `add` calls may follow.
#pragma once
#include "search.h"

// One regression output, or Gini of two classes, whose terms are equal.
template <class Criterion>
struct OneTargetSweep {
    static constexpr bool IS_CHEAP = true;

    OneTargetSweep(Search<Criterion>& search, Side before, i64) : weight(before.weight), search_(&search) {
        const Node<Criterion>& node = search.node;
        int last = Criterion::IS_REGRESSION ? 0 : 1;
        left_ = before.targets ? before.targets[last] : 0.0, mean_ = node.means[last], total_ = node.weight;
        factor_ = node.weight * (last + 1) * node.square_weights[last];
    }

    void add(int target, double amount) { left_ += Criterion::IS_REGRESSION ? amount : target * amount; }

    bool could_reach(double wanted) const {
        double deviation = left_ - weight * mean_;
        return deviation * deviation * factor_ >= wanted * weight * (total_ - weight);
    }

    double score(int feature, int n_rows, double wanted) const {
        auto left = [&](int target) { return Criterion::IS_REGRESSION || target ? left_ : weight - left_; };
        if (!search_->rough_score_reaches(wanted, weight, left)) return minus_infinity();
        return search_->scorer(feature).score(n_rows, weight, left);
    }

    double weight;

   private:
    Search<Criterion>* search_;
    double left_, mean_, total_, factor_;
};

// Several regression outputs, all of which every row changes.
template <class Criterion>
struct OutputSweep {
    static constexpr bool IS_CHEAP = false;

    OutputSweep(Search<Criterion>& search, Side before, i64) : weight(before.weight), search_(&search) {
        int n_targets = search.node.dims().n_targets;
        left_ = search.scratch.left.room(n_targets);
        for (int target = 0; target < n_targets; ++target)
            left_[target] = before.targets ? before.targets[target] : 0.0;
    }

    void add(int target, double amount) { left_[target] += amount; }

    bool could_reach(double wanted) const { return search_->squares_reach(wanted, weight, left()); }

    double score(int feature, int n_rows, double wanted) const {
        if (!search_->rough_score_reaches(wanted, weight, left())) return minus_infinity();
        return search_->scorer(feature).score(n_rows, weight, left());
    }

    double weight;

   private:
    auto left() const {
        return [sums = left_](int target) { return sums[target]; };
    }

    Search<Criterion>* search_;
    double* left_;
};

// A row changes one class of each output, so the sum over classes is kept up to date, and not added up again.
template <class Criterion>
struct ClassSweep {
    static constexpr bool IS_CHEAP = !IS_DIVERGENCE<Criterion>;

    ClassSweep(Search<Criterion>& search, Side before, i64 n_steps)
        : weight(before.weight), search_(&search), totals_(search.node.sums.data()), total_(search.node.weight) {
        const Dimensions& dims = search.node.dims();
        n_outputs_ = dims.n_outputs;
        if constexpr (Criterion::COUNTING) left_ = search.scratch.counts.room(dims.n_targets);
        else left_ = search.scratch.left.room(dims.n_targets);
        std::fill_n(left_, dims.n_targets, Count());
        double size = total_ * total_ * total_ * total_;
        if constexpr (IS_DIVERGENCE<Criterion>) {
            table_ = search.fit.x_log_x.data(), table_size_ = (double)search.fit.x_log_x.size();
            terms_ = search.scratch.terms.room(dims.n_targets);
            for (int target = 0; target < dims.n_targets; ++target) terms_[target] = x_log_x(totals_[target]);
            logs_ = n_outputs_ * x_log_x(total_), size = x_log_x(total_) + total_;
        } else {
            total_squares_ = search.node.total_squares;
        }
        // Squares this small are exact in any order, and so give the score's own bits.
        bool exact = !IS_DIVERGENCE<Criterion> && size * n_outputs_ <= 0x1p51;
        slack_ = exact ? 0.0 : (double)(n_steps + dims.n_targets + 8) * 0x1p-50 * n_outputs_ * size;
        for (int target = 0; before.targets && target < dims.n_targets; ++target) add(target, before.targets[target]);
    }

    void add(int target, double amount) {
        double left = left_[target] += (Count)amount;
        if constexpr (IS_DIVERGENCE<Criterion>) {
            double term = x_log_x(left) + x_log_x(totals_[target] - left);
            logs_ += term - terms_[target], terms_[target] = term;
        } else {
            left_squares_ += amount * (left + left - amount), products_ += amount * totals_[target];
        }
    }

    bool could_reach(double wanted) const {
        double right = total_ - weight;
        if constexpr (IS_DIVERGENCE<Criterion>)
            return logs_ - n_outputs_ * (x_log_x(weight) + x_log_x(right)) + slack_ >= wanted;
        else return squares() + slack_ >= wanted * total_ * weight * right;
    }

    double score(int feature, int n_rows, double) const {
        Scorer<Criterion> scorer = search_->scorer(feature);
        if (slack_ || scorer.direction)
            return scorer.score(n_rows, weight, [sums = left_](int target) { return sums[target]; });
        return scorer.allows(n_rows, weight) ? scorer.finish(squares(), weight) : minus_infinity();
    }

    double weight;

   private:
    using Count = std::conditional_t<Criterion::COUNTING, int, double>;

    // The sum over classes of (left * W - total * wL)^2.
    double squares() const {
        return total_ * total_ * left_squares_ + weight * (weight * total_squares_ - 2.0 * total_ * products_);
    }

    double x_log_x(double x) const { return x < table_size_ ? table_[(int)x] : x * log(x); }

    Search<Criterion>* search_;
    const double* totals_;
    double total_, n_outputs_, slack_;
    Count* left_;
    // Sums over the classes. Gini: of left^2, left * total and total^2. Entropy: of x log x on both sides.
    double left_squares_ = 0.0, products_ = 0.0, total_squares_ = 0.0, logs_ = 0.0;
    double* terms_ = nullptr;
    const double* table_ = nullptr;
    double table_size_ = 0.0;
};

// Calls work(Type<Sweep>()) with the sweep that suits the node.
template <class Criterion, class Work>
void with_sweep(const Node<Criterion>& node, Work work) {
    if constexpr (Criterion::IS_REGRESSION || !IS_DIVERGENCE<Criterion>)
        if (node.dims().n_outputs == 1 && node.dims().n_targets <= 2) return work(Type<OneTargetSweep<Criterion>>());
    work(Type<std::conditional_t<Criterion::IS_REGRESSION, OutputSweep<Criterion>, ClassSweep<Criterion>>>());
}

// Reads `FixedRows`.
template <class Criterion, bool ONE_OUTPUT = false>
struct RowReader {
    RowReader(const FixedRows& fixed, const Dimensions& dims)
        : labels(fixed.labels.data()),
          amounts(fixed.amounts.data()),
          weights(dims.weighted ? fixed.weights.data() : nullptr),
          n_outputs(dims.n_outputs) {}

    // Calls add(target, amount) for each output, and gives the row's weight.
    template <class Add>
    double read(int position, Add add) const {
        double weight = Criterion::COUNTING || (Criterion::IS_REGRESSION && !weights) ? 1.0 : weights[position];
        int count = ONE_OUTPUT ? 1 : n_outputs;
        for (int output = 0; output < count; ++output) {
            if constexpr (Criterion::IS_REGRESSION) add(output, amounts[(i64)position * count + output]);
            else add(labels[(i64)position * count + output], weight);
        }
        return weight;
    }

    const int* labels;
    const double *amounts, *weights;
    int n_outputs;
};
