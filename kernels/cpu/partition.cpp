#include "partition.h"

namespace {

// Few rows are read from X itself, which they have in the cache.
constexpr int FEWEST_CODED_ROWS = 64;

// Gives the sides of one run of rows, a block at a time.
class Router {
   public:
    Router(const Fit& fit, const Split& split, const u8* members, bool by_code)
        : fit_(fit), split_(split), members_(members), by_code_(by_code) {
        if (!by_code) return;
        missing_code_ = highest_near_ = fit.bins.width(split.feature) - 1;
        if (!members) cut_code_ = fit.bins.code_of(split.feature, split.cut);
    }

    void route(const int* rows, int count, u8* left) {
        if (by_code_) return route_codes(rows, count, left);
        double values[BLOCK_ROWS];
        fit_.gather(rows, count, split_.feature, values);
        if (!members_) return route_values(values, count, left);
        double last = (double)fit_.problem.n_categories[split_.feature] - 1.0;
        for (int i = 0; i < count; ++i) {
            bool missing = values[i] != values[i];
            left[i] = (is_member((int)lesser(greater(values[i], 0.0), last)) && !missing) != split_.missing_left();
            result.n_missing += missing;
        }
    }

    Partition result;

   private:
    bool is_member(int code) const { return members_[code >> 3] >> (code & 7) & 1; }

    void route_values(const double* values, int count, u8* left) {
        double cut = split_.cut;
        int n_missing = 0, missing_left = split_.missing_left();
        // Keys, because compilers choose between integers with no branch.
        i64 below = EMPTY_HIGH, above = EMPTY_LOW;
        for (int i = 0; i < count; ++i) {
            int is_below = values[i] <= cut, missing = values[i] != values[i];
            i64 key = key_of(values[i]), mask = -(i64)is_below;
            below = std::max(below, (key & mask) | (EMPTY_HIGH & ~mask));
            above = std::min(above, (key & ~mask) | (EMPTY_LOW & mask));
            left[i] = (u8)(is_below | (missing & missing_left)), n_missing += missing;
        }
        if (!(result.below >= value_of(below)) && below != EMPTY_HIGH) result.below = value_of(below);
        if (!(result.above <= value_of(above)) && above != EMPTY_LOW) result.above = value_of(above);
        result.n_missing += n_missing;
    }

    // X is read only for the cut's own bin, and for the nearest bin with rows on each side of it.
    void route_codes(const int* rows, int count, u8* left) {
        const u8* all_codes = fit_.binned.codes.data() + split_.feature;
        i64 stride = fit_.problem.n_features;
        u8 codes[BLOCK_ROWS], cut = (u8)cut_code_, missing = (u8)missing_code_, missing_left = split_.missing_left();
        for (int i = 0; i < count; ++i) codes[i] = all_codes[rows[i] * stride];
        int n_missing = 0;
        for (int i = 0; i < count; ++i) n_missing += codes[i] == missing;
        result.n_missing += n_missing;
        if (members_) {
            for (int i = 0; i < count; ++i) left[i] = is_member(codes[i]) != missing_left;
            return;
        }
        u8 lowest = (u8)lowest_near_, highest = (u8)highest_near_;
        for (int i = 0; i < count; ++i) {
            u8 code = codes[i], is_below = code<cut, is_above = code> cut;
            left[i] = is_below | ((code == missing) & missing_left);
            lowest = std::max<u8>(lowest, code & -is_below), highest = std::min<u8>(highest, code | (is_above - 1));
        }
        lowest_near_ = lowest, highest_near_ = highest;
        if (n_missing == count) return;

        int near[BLOCK_ROWS], places[BLOCK_ROWS], n_near = 0;
        unsigned width = std::min<int>(highest, missing - 1) - lowest;
        for (int i = 0; i < count; ++i) places[n_near] = i, n_near += (unsigned)(codes[i] - lowest) <= width;
        double values[BLOCK_ROWS];
        i64 offset = fit_.bins.offsets[split_.feature];
        const double *low = &fit_.binned.low[offset], *high = &fit_.binned.high[offset];
        if (low[lowest] < high[lowest] || low[cut] < high[cut] || low[highest] < high[highest]) {
            for (int i = 0; i < n_near; ++i) near[i] = rows[places[i]];
            fit_.gather(near, n_near, split_.feature, values);
        } else {
            for (int i = 0; i < n_near; ++i) values[i] = low[codes[places[i]]];
        }
        u8 sides[BLOCK_ROWS];
        route_values(values, n_near, sides);
        for (int i = 0; i < n_near; ++i) left[places[i]] = sides[i];
    }

    const Fit& fit_;
    const Split& split_;
    const u8* members_;  // one bit a category; null for a numeric split
    const bool by_code_;
    int cut_code_ = 0, missing_code_ = 0, lowest_near_ = 0, highest_near_ = 0;
};

// The bits of a set, which are cleared again after use so that the work follows the set's size.
class Members {
   public:
    Members(std::vector<u8>& bits, const std::vector<int>& codes, i64 n_categories) : bits_(bits), codes_(codes) {
        bits.resize(std::max<size_t>(bits.size(), n_categories / 8 + 1));
        for (int code : codes) bits[code >> 3] |= 1 << (code & 7);
    }
    ~Members() {
        for (int code : codes_) bits_[code >> 3] = 0;
    }

   private:
    std::vector<u8>& bits_;
    const std::vector<int>& codes_;
};

}  // namespace

Partition partition(Fit& fit, int thread, const Split& split, int* rows, int n_rows, int* spare, u8* goes_left) {
    i64 n_categories = fit.problem.n_categories[split.feature];
    std::vector<u8>& bits = fit.scratch[thread]->members;
    const std::vector<int> none;
    Members members(bits, n_categories ? split.categories : none, n_categories);
    bool by_code = fit.binned && n_rows >= FEWEST_CODED_ROWS && !fit.problem.is_wide(split.feature);

    // Leaves a run's left rows at its start, and its right ones at the same place in `spare`.
    auto divide = [&](int first, int end, int own_thread) {
        Router router(fit, split, n_categories ? bits.data() : nullptr, by_code);
        int *lefts = rows + first, *rights = spare + first;
        u8 own_sides[BLOCK_ROWS];
        for (int start = first, count; start < end; start += count) {
            count = std::min(BLOCK_ROWS, end - start);
            u8* left = goes_left ? goes_left + start : own_sides;
            router.route(rows + start, count, left);
            for (int i = 0; i < count; ++i) {
                int side = left[i];
                *lefts = *rights = rows[start + i];
                lefts += side, rights += 1 - side;
            }
            fit.count_work(own_thread, 2 * count);
        }
        router.result.n_left = (int)(lefts - (rows + first));
        return router.result;
    };

    int n_runs = fit.n_parts(n_rows);
    if (n_runs == 1) {
        Partition whole = divide(0, n_rows, thread);
        std::copy_n(spare, n_rows - whole.n_left, rows + whole.n_left);
        return whole;
    }
    auto start = [&](i64 run) { return (int)(run * n_rows / n_runs); };
    std::vector<Partition> runs(n_runs);
    fit.pool.for_each(thread, n_runs, [&](i64 run, int own) { runs[run] = divide(start(run), start(run + 1), own); });
    Partition whole;
    for (int run = 0; run < n_runs; ++run) {
        const Partition& own = runs[run];
        memmove(rows + whole.n_left, rows + start(run), own.n_left * sizeof(int));
        whole = {whole.n_left + own.n_left, whole.n_missing + own.n_missing, fmax(whole.below, own.below),
                 fmin(whole.above, own.above)};
    }
    rows += whole.n_left;
    for (int run = 0; run < n_runs; ++run)
        rows = std::copy(spare + start(run), spare + start(run + 1) - runs[run].n_left, rows);
    return whole;
}
