// Grows subtrees depth first. A thread hands its largest waiting node to any that is idle, and idle threads also join
// in the loops of a large node, so the top of a tree and its many small nodes are both shared.
#pragma once
#include <numeric>

#include "bin.h"
#include "nodes.h"
#include "partition.h"
#include "presort.h"
#include "random.h"
#include "refine.h"

template <class Criterion>
class Grower {
   public:
    Grower(const Problem& problem, Budget& memory, Bins bins, const Growth& growth)
        : problem_(problem),
          growth_(growth),
          bins_(std::move(bins)),
          binned_(memory),
          labels_(memory),
          values_(memory),
          weights_(memory),
          all_features_(problem.n_features),
          fit_(problem_, memory, bins_, binned_, [this] { poll(); }) {
        std::iota(all_features_.begin(), all_features_.end(), 0);
        fit_.order = growth.rows;
        workers_.resize(fit_.pool.size());
    }
    ~Grower() { fit_.pool.stop(); }

    void grow() {
        i64 n_rows = 0;
        for (const Root& root : growth_.roots) {
            roots_.emplace_back().rows = growth_.rows + n_rows;
            roots_.back().n_rows = root.n_rows, n_rows += root.n_rows;
        }
        prepare(n_rows);
        for (size_t i = 0; i < roots_.size(); ++i) {
            const Root& root = growth_.roots[i];
            Task task = {&roots_[i], root.depth, root.path, root.tree_weight, root.bounds, nullptr, nullptr};
            if (problem_.max_leaf_nodes) grow_best_first(worker_of(0), std::move(task));
            else if (i + 1 < roots_.size()) hand_over(std::move(task));
            else grow_depth_first(worker_of(0), std::move(task));
        }
        fit_.pool.finish();
        growth_.poll(n_rows);
        // The tree takes their room.
        unused_.clear(), binned_.codes.release();
        write_tree(fit_, growth_, roots_, [&](int thread) -> auto& { return worker_of(thread).node; }, records_);
    }

   private:
    using Sum = typename Criterion::Sum;

    // Of all features. Counts of siblings add up to their parent's, so the larger one's are never summed.
    struct KeptHistogram {
        Reservation reserved;
        Buffer<Sum> sums;
        std::vector<int> planes;  // the others hold rubbish
    };

    struct Task {
        Record* record;
        int depth;
        u64 path;
        double tree_weight;
        Bounds bounds;
        std::shared_ptr<Presorted> presorted;
        std::unique_ptr<KeptHistogram> histogram;
    };

    struct alignas(128) Worker {
        Worker(Fit& fit, int thread)
            : thread(thread), node(fit, thread), sums(fit.memory), sides(fit.memory), moves(fit.memory) {}

        const int thread;
        Node<Criterion> node;
        std::deque<Task> waiting;
        std::vector<int> shuffled, partners, planes;
        Layout layout;
        Buffer<Sum> sums;
        Buffer<u8> sides;
        Buffer<u32> moves;
    };

    // Each thread makes its own, so that their small arrays do not come to share cache lines.
    Worker& worker_of(int thread) {
        if (!workers_[thread]) workers_[thread] = std::make_unique<Worker>(fit_, thread);
        return *workers_[thread];
    }

    void poll() {
        i64 n_rows = 0;
        for (const Records& own : records_) n_rows += own.rows_in_leaves.load(std::memory_order_relaxed);
        growth_.poll(n_rows);
    }

    void reach_leaf(Worker& worker, const Record& record) {
        std::atomic<i64>& n_rows = records_[worker.thread].rows_in_leaves;
        n_rows.store(n_rows.load(std::memory_order_relaxed) + record.n_rows, std::memory_order_relaxed);
    }

    // How to search

    bool draws() const { return problem_.max_features < problem_.n_features; }

    // Dividing a list costs a fraction of sorting it, but every feature's must be divided.
    bool may_presort(int n_rows, int depth) const {
        return n_rows <= RankList::MOST_ROWS && depth + 1 < problem_.rules.max_depth &&
               SORT_CELLS * (i64)problem_.max_features >= problem_.n_features &&
               Presorted::bytes_for(problem_, n_rows) <= sorted_bytes_;
    }

    // Compares rough costs for one feature, in cells. A histogram costs less for each row, and more for each node.
    bool histogram_pays(int n_rows, int depth, int n_planes, bool presorting, double n_bins) const {
        const Dimensions& dims = problem_.targets.dims;
        double n_levels = problem_.rules.max_depth - depth, sorting = SORT_CELLS;
        // Unless the depth is limited, the rows will be sorted further down anyway.
        if (presorting)
            sorting = 0.5 * problem_.n_features / problem_.max_features +
                      (n_levels < log2(n_rows) ? sorting / n_levels : 0.0);
        double summing = dims.n_outputs * (Criterion::IS_REGRESSION          ? 1.0
                                           : Criterion::COUNTING && !draws() ? 0.25
                                                                             : 0.5) +
                         0.4 * dims.weighted;
        double saved = greater(sorting + 0.8 + 0.3 * dims.n_outputs - summing, 1e-6);
        return n_rows * saved > problem_.tuning.small_node_rows * (n_bins + 16) / 272 * (n_planes + 2) / 4;
    }

    bool takes_histogram(int n_rows, int depth, int n_planes, bool presorting) const {
        return binned_ &&
               histogram_pays(n_rows, depth, n_planes, presorting, (double)bins_.edges.size() / problem_.n_features);
    }

    // Makes `given` point to a copy in the order of the rows.
    template <class T>
    void reorder(const T*& given, Buffer<T>& buffer, i64 n_rows, i64 width) {
        if (!given) return;
        T* copy = buffer.room(n_rows * width);
        fit_.pool.for_each(0, (n_rows + 0xffff) >> 16, [&](i64 run, int) {
            for (i64 i = run << 16, end = std::min(i + 0x10000, n_rows); i < end; ++i)
                for (i64 column = 0; column < width; ++column)
                    copy[i * width + column] = given[growth_.rows[i] * width + column];
        });
        given = copy;
    }

    void prepare(i64 n_rows) {
        Targets& targets = problem_.targets;
        reorder(targets.labels, labels_, n_rows, targets.dims.n_outputs);
        reorder(targets.values, values_, n_rows, targets.dims.n_outputs);
        reorder(targets.weights, weights_, n_rows, 1);
        if (!Criterion::IS_REGRESSION && IS_DIVERGENCE<Criterion>) {
            fit_.x_log_x.assign(problem_.targets.dims.whole ? std::min<i64>(n_rows + 1, 1 << 16) : 1, 0.0);
            for (size_t x = 1; x < fit_.x_log_x.size(); ++x) fit_.x_log_x[x] = x * log((double)x);
        }
        auto by_rows = [](const Root& a, const Root& b) { return a.n_rows < b.n_rows; };
        const Root& largest = *std::max_element(growth_.roots.begin(), growth_.roots.end(), by_rows);
        auto pays = [&](double n_bins) {
            bool presorting = may_presort(largest.n_rows, largest.depth);
            return histogram_pays(largest.n_rows / 2, largest.depth, problem_.targets.dims.n_bin_sums, presorting,
                                  n_bins);
        };
        // Binning reads every cell, which a fit that draws few features does not.
        double n_levels = lesser(problem_.rules.max_depth - largest.depth, log2(largest.n_rows + 1.0));
        i64 code_bytes = (n_rows + 32 * std::min<i64>(n_rows, MAX_BINS)) * problem_.n_features;
        bool worth_binning = problem_.splitter != Splitter::RANDOM &&
                             largest.n_rows > problem_.tuning.small_node_rows &&
                             2 * n_levels * problem_.max_features >= problem_.n_features &&
                             code_bytes <= sorted_bytes_ && pays(MAX_BINS / 8);
        if (worth_binning && bins_.edges.empty()) bins_ = choose_bins(fit_, growth_.rows, n_rows);
        if (worth_binning && pays((double)bins_.edges.size() / problem_.n_features)) {
            encode(fit_, growth_.rows, n_rows, binned_);
            whole_layout_.set(bins_, all_features_.data(), problem_.n_features);
            i64 cache_bytes =
                Criterion::COUNTING * std::min(problem_.tuning.cache_bytes, (sorted_bytes_ - code_bytes) / 2);
            cache_.give_back(cache_bytes), sorted_bytes_ -= code_bytes + cache_bytes;
        }
        sorted_.give_back(sorted_bytes_);
    }

    // Searching

    void search_sorted(Search<Criterion>& search, Worker& worker, const Task& task, const int* features, int count) {
        Node<Criterion>& node = worker.node;
        node.load();
        i64 each = (i64)(node.n_rows + 8) * (node.dims().n_outputs + (task.presorted ? 0 : SORT_CELLS));
        search.for_runs(count, each * count, [&](Search<Criterion>& own, int first, int end) {
            if (problem_.splitter == Splitter::RANDOM) {
                for (; first < end; first += RANDOM_GROUP)
                    scan_random(own, features + first, std::min(RANDOM_GROUP, end - first));
                return;
            }
            for (int i = first; i < end; ++i) {
                if (task.presorted && i + 2 < end)
                    task.presorted->prefetch_list(features[i + 2], node.rows, node.n_rows);
                if (task.presorted) scan_sorted(own, features[i], task.presorted->list(features[i], node.rows));
                else sort_and_scan(own, features[i]);
                fit_.count_work(own.thread, each);
            }
        });
    }

    std::unique_ptr<KeptHistogram> keep_histogram(const std::vector<int>& planes) {
        std::unique_ptr<KeptHistogram> kept;
        if (std::lock_guard<std::mutex> lock(mutex_); !unused_.empty())
            kept = std::move(unused_.back()), unused_.pop_back();
        i64 size = whole_layout_.n_bins() * problem_.targets.dims.n_bin_sums;
        if (!kept) {
            Reservation reserved(cache_, size * sizeof(Sum));
            if (!reserved) return nullptr;
            kept.reset(new KeptHistogram{std::move(reserved), Buffer<Sum>(fit_.memory), {}});
        }
        kept->sums.room(size), kept->planes = planes;
        return kept;
    }

    void drop_histogram(std::unique_ptr<KeptHistogram>& kept) {
        if (!kept) return;
        std::lock_guard<std::mutex> lock(mutex_);
        unused_.push_back(std::move(kept));
    }

    void search_bins(Search<Criterion>& search, Worker& worker, Task& task, const int* features, int count) {
        const Node<Criterion>& node = worker.node;
        std::vector<int>& planes = worker.planes;
        planes.clear();
        for (int index = 0; index < node.dims().n_bin_sums; ++index) planes.push_back(node.plane(index));
        auto build = [&](const Layout& layout, Sum* sums) {
            build_histogram<Criterion>(fit_, worker.thread,
                                       {node.targets, 0, fit_.codes_of(node.rows), nullptr, node.n_rows}, layout,
                                       planes, sums, layout.n_bins());
        };
        if (task.histogram) task.histogram->planes = planes;
        else if (Criterion::COUNTING && !draws() && (task.histogram = keep_histogram(planes)))
            build(whole_layout_, task.histogram->sums.data());
        if (task.histogram) search_histogram(search, whole_layout_, task.histogram->sums.data());

        i64 bin_bytes = node.targets.dims.n_bin_sums * sizeof(Sum);
        for (int first = 0, end; !task.histogram && first < count; first = end) {
            i64 n_bins = bins_.width(features[first]);
            for (end = first + 1;
                 end < count && (n_bins += bins_.width(features[end])) * bin_bytes <= problem_.tuning.histogram_bytes;)
                ++end;
            worker.layout.set(bins_, features + first, end - first);
            build(worker.layout, worker.sums.room(worker.layout.n_bins() * node.targets.dims.n_bin_sums));
            search_histogram(search, worker.layout, worker.sums.data());
        }
        std::vector<int> wide;
        std::copy_if(features, features + count, std::back_inserter(wide),
                     [&](int feature) { return problem_.is_wide(feature); });
        if (!wide.empty()) search_sorted(search, worker, task, wide.data(), (int)wide.size());
    }

    void search_features(Worker& worker, Task& task, const int* features, int count, Split& best) {
        const Node<Criterion>& node = worker.node;
        Search<Criterion> search(fit_, worker.thread, node, best);
        if (task.presorted || problem_.splitter == Splitter::RANDOM)
            return search_sorted(search, worker, task, features, count);
        int n_planes = node.dims().n_bin_sums;
        bool presorting = may_presort(node.n_rows, task.depth);
        if (task.histogram || takes_histogram(node.n_rows, task.depth, n_planes, presorting))
            return search_bins(search, worker, task, features, count);
        if (Reservation reserved; presorting && (reserved = {sorted_, Presorted::bytes_for(problem_, node.n_rows)}))
            task.presorted =
                std::make_shared<Presorted>(fit_, worker.thread, node.rows, node.n_rows, std::move(reserved));
        else if (takes_histogram(node.n_rows, task.depth, n_planes, false))
            return search_bins(search, worker, task, features, count);
        search_sorted(search, worker, task, features, count);
    }

    // The node's own permutation of the features is shuffled only as far as it is read, and then put back.
    void search_drawn(Worker& worker, Task& task, Split& best) {
        std::vector<int>&shuffled = worker.shuffled, &partners = worker.partners;
        if (shuffled.empty()) shuffled = all_features_;
        auto draw = [&](int step) {
            if (step == (int)partners.size()) {
                partners.push_back(shuffle_partner(task.path, step, problem_.n_features));
                std::swap(shuffled[step], shuffled[partners.back()]);
            }
            return shuffled[step];
        };
        for (int step = 0; step < problem_.max_features; ++step) draw(step);
        search_features(worker, task, shuffled.data(), problem_.max_features, best);
        // As in scikit-learn, a node whose features were all constant draws on until one is not.
        for (int step = 0; best.feature < 0 && step < problem_.n_features; ++step) {
            fit_.count_work(worker.thread, worker.node.n_rows);
            ValueRange range;
            range.add(fit_, worker.node.rows, worker.node.n_rows, draw(step));
            if (!range.varies()) continue;
            if (step >= problem_.max_features) search_features(worker, task, &shuffled[step], 1, best);
            break;
        }
        for (; !partners.empty(); partners.pop_back())
            std::swap(shuffled[partners.size() - 1], shuffled[partners.back()]);
    }

    // Whether the node has a split that the stopping rules allow. Its gain is set only where a rule needs it.
    bool find_split(Worker& worker, Task& task, Split& best, double& gain) {
        Node<Criterion>& node = worker.node;
        const StoppingRules& rules = problem_.rules;
        const Dimensions& dims = problem_.targets.dims;
        const Record& record = *task.record;
        best.score = minus_infinity(), best.feature = -1, best.priority = 0, best.rank = 0;
        if (!rules.may_split(record.n_rows, task.depth)) return false;
        bool needs_gain = rules.min_impurity_decrease || problem_.max_leaf_nodes;
        bool weighs_tree = task.depth == 0 && (needs_gain || rules.min_weight_fraction_leaf);
        if (weighs_tree || (Criterion::IS_REGRESSION && problem_.penalised))
            node.template sum<true>(record.rows, record.n_rows);
        else node.template sum<false>(record.rows, record.n_rows);
        if (weighs_tree) task.tree_weight = node.describe([](int, int, double) {}).weight;
        if (node.pure) return false;
        if (rules.min_weight_fraction_leaf) {
            node.min_leaf_weight = rules.min_leaf_weight(dims, node.shifts, node.n_rows, task.tree_weight);
            if (!(node.weight >= 2 * node.min_leaf_weight)) return false;
        }
        node.prepare_search(task.path, task.bounds);
        if (problem_.penalised) node.prepare_penalty();
        if (draws()) search_drawn(worker, task, best);
        else search_features(worker, task, all_features_.data(), problem_.n_features, best);
        if ((i64)node.n_rows * dims.n_outputs > RankList::MOST_ROWS)
            node.fixed.release(), fit_.scratch[worker.thread]->release();
        if (best.feature < 0 || !needs_gain) return best.feature >= 0;
        return rules.is_enough(gain = gain_of<Criterion>(dims, node.shifts, best.score, task.tree_weight));
    }

    // Splitting

    // The value that monotonic bounds apply to.
    double value_of(Worker& worker, const Record& record) {
        double last = 0.0;
        worker.node.template sum<true>(record.rows, record.n_rows);
        worker.node.describe(
            [&](int, int label, double value) { last = label == problem_.max_classes - 1 ? value : last; });
        return last;
    }

    void record_split(Worker& worker, Record& record, const Split& split, const Partition& divided) {
        if (divided.n_left == 0 || divided.n_left == record.n_rows)
            throw std::runtime_error("X was changed during the fit.");
        Records& records = records_[worker.thread];
        record.feature = split.feature,
        record.children = records.add_children(record.rows, record.n_rows, divided.n_left);
        record.missing_left = divided.n_missing ? split.missing_left() : 2ll * divided.n_left > record.n_rows;
        if (problem_.n_categories[split.feature]) {
            record.thread = worker.thread, record.set = records.sets.size(), ++records.n_sets;
            records.sets.push_back((int)split.categories.size());
            records.sets.insert(records.sets.end(), split.categories.begin(), split.categories.end());
        } else if (divided.above != divided.above) {
            record.threshold = HUGE_VAL;  // present against missing
        } else {
            record.threshold =
                problem_.splitter == Splitter::RANDOM ? split.cut : midpoint(divided.below, divided.above);
            record.float32_ties = float32_ties(divided.below, record.threshold, divided.above);
        }
    }

    // Records the split, and brings each child's rows together.
    void divide(Worker& worker, const Task& task, const Split& split) {
        int *rows = task.record->rows, n_rows = task.record->n_rows, thread = worker.thread;
        // Presorted rows have no more use for their codes.
        u8 *codes = binned_ && !task.presorted ? fit_.codes_of(rows) : nullptr, *sides = worker.sides.room(n_rows);
        bool by_list = task.presorted && problem_.splitter == Splitter::BEST && !problem_.n_categories[split.feature];
        Partition divided = by_list ? task.presorted->route(fit_, split, rows, n_rows, sides)
                                    : route(fit_, thread, split, rows, codes, n_rows, sides);
        record_split(worker, *task.record, split, divided);

        bool goes_on = problem_.rules.may_split(std::max(divided.n_left, n_rows - divided.n_left), task.depth + 1);
        u32* moves = task.presorted && goes_on ? worker.moves.room(n_rows) : nullptr;
        if (moves) Presorted::start_moves(n_rows, divided.n_left, moves);
        Targets own = fit_.targets_of(rows);
        i64 n_outputs = own.dims.n_outputs;
        move_rows(fit_, thread, sides, n_rows, divided.n_left,
                  {{rows, 4},
                   {goes_on ? codes : nullptr, problem_.n_features},
                   {moves, 4},
                   {(void*)own.labels, 4 * n_outputs},
                   {(void*)own.values, 8 * n_outputs},
                   {(void*)own.weights, 8}});
        if (moves) task.presorted->divide(fit_, thread, rows, n_rows, moves);
        if (n_rows > RankList::MOST_ROWS) worker.sides.release();
    }

    // Calls visit(task) for each child that may split, the larger first.
    template <class Visit>
    void apply_split(Worker& worker, Task task, const Split& split, Visit visit) {
        Record& record = *task.record;
        int depth = task.depth + 1;
        divide(worker, task, split);
        int larger = record.children[1].n_rows > record.children[0].n_rows;
        const Record &large = record.children[larger], &small = record.children[!larger];
        if (!problem_.rules.may_split(large.n_rows, depth))
            return drop_histogram(task.histogram), reach_leaf(worker, record);

        auto takes = [&](const Record& child) {
            return takes_histogram(child.n_rows, depth, (int)task.histogram->planes.size(),
                                   may_presort(child.n_rows, depth));
        };
        std::unique_ptr<KeptHistogram> built;
        if (task.histogram && takes(large) && (built = keep_histogram(task.histogram->planes))) {
            i64 n_bins = whole_layout_.n_bins();
            Sum *own = built->sums.data(), *rest = task.histogram->sums.data();
            build_histogram<Criterion>(
                fit_, worker.thread, {fit_.targets_of(small.rows), 0, fit_.codes_of(small.rows), nullptr, small.n_rows},
                whole_layout_, built->planes, own, n_bins);
            for (int plane : built->planes)
                for (i64 bin = plane * n_bins, end = bin + n_bins; bin < end; ++bin) rest[bin] -= own[bin];
            if (!takes(small) || !problem_.rules.may_split(small.n_rows, depth)) drop_histogram(built);
        } else {
            drop_histogram(task.histogram);
        }

        int direction = problem_.monotonic ? problem_.monotonic[split.feature] : 0;
        double left = direction ? value_of(worker, record.children[0]) : 0.0;
        double right = direction ? value_of(worker, record.children[1]) : 0.0;
        auto child = [&](bool is_right, std::shared_ptr<Presorted> presorted,
                         std::unique_ptr<KeptHistogram> histogram) {
            return Task{record.children + is_right,
                        depth,
                        child_path(task.path, is_right),
                        task.tree_weight,
                        task.bounds.of_child(is_right, direction, left, right),
                        std::move(presorted),
                        std::move(histogram)};
        };
        bool both = problem_.rules.may_split(small.n_rows, depth);
        visit(child(larger, both ? task.presorted : std::move(task.presorted), std::move(task.histogram)));
        if (both) visit(child(!larger, std::move(task.presorted), std::move(built)));
        else reach_leaf(worker, small);
    }

    // The order of growth

    void hand_over(Task task) {
        // A count of owners of its own, so that two threads do not pass one back and forth.
        if (task.presorted)
            task.presorted = {std::make_shared<std::shared_ptr<Presorted>>(task.presorted), task.presorted.get()};
        fit_.pool.submit([this, own = std::make_shared<Task>(std::move(task))](int thread) {
            grow_depth_first(worker_of(thread), std::move(*own));
        });
    }

    // The smaller child comes first, so few nodes wait at a time.
    void grow_depth_first(Worker& worker, Task root) {
        std::deque<Task>& waiting = worker.waiting;
        Split best;
        double gain;
        for (waiting.push_back(std::move(root)); !waiting.empty();) {
            while (waiting.size() > 1 && fit_.pool.n_idle() &&
                   8ll * waiting.front().record->n_rows * (problem_.max_features + 8) >= problem_.tuning.block_cells)
                hand_over(std::move(waiting.front())), waiting.pop_front();
            Task task = std::move(waiting.back());
            waiting.pop_back();
            if (find_split(worker, task, best, gain))
                apply_split(worker, std::move(task), best, [&](Task child) { waiting.push_back(std::move(child)); });
            else drop_histogram(task.histogram), reach_leaf(worker, *task.record);
        }
    }

    // Equal gains go to the node that comes first, level by level.
    void grow_best_first(Worker& worker, Task root) {
        struct Pending {
            Task task;
            Split split;
            double gain;

            bool operator<(const Pending& other) const {
                if (gain != other.gain) return gain < other.gain;
                return task.depth != other.task.depth ? task.depth > other.task.depth
                                                      : task.record->rows > other.task.record->rows;
            }
        };
        std::vector<Pending> heap;
        int n_leaves = 1;
        auto add = [&](Task task) {
            Pending own = {std::move(task), {}, 0.0};
            if (n_leaves < problem_.max_leaf_nodes && find_split(worker, own.task, own.split, own.gain))
                heap.push_back(std::move(own)), std::push_heap(heap.begin(), heap.end());
            else drop_histogram(own.task.histogram), reach_leaf(worker, *own.task.record);
        };
        for (add(std::move(root)); !heap.empty() && n_leaves++ < problem_.max_leaf_nodes;) {
            std::pop_heap(heap.begin(), heap.end());
            Pending own = std::move(heap.back());
            heap.pop_back();
            apply_split(worker, std::move(own.task), own.split, add);
        }
    }

    Problem problem_;
    const Growth& growth_;
    Bins bins_;
    BinnedRows binned_;
    Budget cache_{0}, sorted_{0};  // for kept histograms and for presorted lists
    i64 sorted_bytes_ = problem_.tuning.spare_bytes;
    Buffer<int> labels_;
    Buffer<double> values_, weights_;
    std::vector<int> all_features_;
    Layout whole_layout_;
    std::vector<Record> roots_;
    std::vector<Records> records_ = std::vector<Records>(std::max(problem_.tuning.threads, 1));
    std::mutex mutex_;
    std::vector<std::unique_ptr<KeptHistogram>> unused_;
    Fit fit_;
    std::vector<std::unique_ptr<Worker>> workers_;
};
