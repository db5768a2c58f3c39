#include "partition.h"

namespace {

// Gives the sides of one run of rows, a block at a time.
class Router {
   public:
    Router(const Fit& fit, const Split& split, const u8* members, bool by_code)
        : fit_(fit), split_(split), members_(members) {
        if (!by_code) return;
        missing_code_ = highest_near_ = fit.bins.width(split.feature) - 1;
        if (!members) cut_code_ = fit.bins.code_of(split.feature, split.cut);
    }

    void route(const int* rows, const u8* codes, int count, u8* left) {
        if (codes) return route_codes(rows, codes + split_.feature, count, left);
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
    void route_codes(const int* rows, const u8* all_codes, int count, u8* left) {
        i64 stride = fit_.problem.n_features;
        u8 codes[BLOCK_ROWS], cut = (u8)cut_code_, missing = (u8)missing_code_, missing_left = split_.missing_left();
        for (int i = 0; i < count; ++i) codes[i] = all_codes[i * stride];
        int n_missing = 0;
        for (int i = 0; i < count; ++i) n_missing += codes[i] == missing;
        result.n_missing += n_missing;
        if (members_) {
            for (int i = 0; i < count; ++i) left[i] = is_member(codes[i]) != missing_left;
            return;
        }
        u8 lowest = (u8)lowest_near_, highest = (u8)highest_near_;
        for (int i = 0; i < count; ++i) {
            u8 code = codes[i];
            u8 is_below = code < cut;
            u8 is_above = code > cut;
            left[i] = is_below | ((code == missing) & missing_left);
            lowest = std::max<u8>(lowest, code & -is_below), highest = std::min<u8>(highest, code | (is_above - 1));
        }
        lowest_near_ = lowest, highest_near_ = highest;
        if (n_missing == count) return;

        i64 offset = fit_.bins.offsets[split_.feature];
        const double *low = &fit_.binned.low[offset], *high = &fit_.binned.high[offset];
        // Nor is it read where each of those bins has one value.
        if (low[lowest] < high[lowest] || low[cut] < high[cut] || low[highest] < high[highest]) {
            int near[BLOCK_ROWS], places[BLOCK_ROWS], n_near = 0;
            unsigned width = std::min<int>(highest, missing - 1) - lowest;
            for (int i = 0; i < count; ++i) places[n_near] = i, n_near += (unsigned)(codes[i] - lowest) <= width;
            if (!n_near) return;
            for (int i = 0; i < n_near; ++i) near[i] = rows[places[i]];
            double values[BLOCK_ROWS];
            u8 sides[BLOCK_ROWS];
            fit_.gather(near, n_near, split_.feature, values);
            route_values(values, n_near, sides);
            for (int i = 0; i < n_near; ++i) left[places[i]] = sides[i];
            return;
        }
        u8 side, cut_side = low[cut] <= split_.cut;
        for (u8 code : {lowest, cut, highest})
            if (code != missing && memchr(codes, code, count)) route_values(low + code, 1, &side);
        for (int i = 0; i < count; ++i) left[i] |= (codes[i] == cut) & cut_side;
    }

    const Fit& fit_;
    const Split& split_;
    const u8* members_;  // one bit a category; null for a numeric split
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

// The last piece may overlap the one before, and so is read first.
template <int PIECE>
void swap_rows(u8* data, i64 width, const int* first, const int* second, int count) {
    for (int i = 0; i < count; ++i) {
        u8 *a = data + first[i] * width, *b = data + second[i] * width, last[2][PIECE], own[2][PIECE];
        memcpy(last[0], a + width - PIECE, PIECE), memcpy(last[1], b + width - PIECE, PIECE);
        for (i64 at = 0; at + PIECE < width; at += PIECE) {
            memcpy(own[0], a + at, PIECE), memcpy(own[1], b + at, PIECE);
            memcpy(a + at, own[1], PIECE), memcpy(b + at, own[0], PIECE);
        }
        memcpy(a + width - PIECE, last[1], PIECE), memcpy(b + width - PIECE, last[0], PIECE);
    }
}

int count_left(const u8* goes_left, int count) {
    int n_left = 0;
    for (int i = 0; i < count; ++i) n_left += goes_left[i];
    return n_left;
}

// Lists the rows of one side that lie in a range, some at a time.
struct Strays {
    const u8* goes_left;
    u8 side;
    int next, end;
    int found[2 * BLOCK_ROWS], count = 0;

    void skip(int n_strays) {
        for (; n_strays > BLOCK_ROWS; next += BLOCK_ROWS) {
            int n_left = count_left(goes_left + next, BLOCK_ROWS);
            n_strays -= side ? n_left : BLOCK_ROWS - n_left;
        }
        while (n_strays) n_strays -= goes_left[next++] == side;
    }

    // Drops the first `used`, and finds a block of them if there are so many.
    void refill(int used) {
        int filled = (int)(std::copy(found + used, found + count, found) - found);
        while (filled < BLOCK_ROWS && next < end) {
            int i = next;
            next += std::min(BLOCK_ROWS, end - next);
            for (int stop = next; i < stop; ++i) found[filled] = i, filled += goes_left[i] == side;
        }
        count = filled;
    }

    Strays(const u8* goes_left, u8 side, int first, int end)
        : goes_left(goes_left), side(side), next(first), end(end) {}
};

}  // namespace

Partition route(Fit& fit, int thread, const Split& split, const int* rows, const u8* codes, int n_rows, u8* goes_left) {
    i64 n_categories = fit.problem.n_categories[split.feature];
    std::vector<u8>& bits = fit.scratch[thread]->members;
    const std::vector<int> none;
    Members members(bits, n_categories ? split.categories : none, n_categories);
    if (fit.problem.is_wide(split.feature)) codes = nullptr;
    Partition whole;
    std::mutex mutex;
    fit.for_runs(thread, n_rows, fit.n_parts(n_rows), [&](int first, int end, int own_thread) {
        Router router(fit, split, n_categories ? bits.data() : nullptr, codes);
        Partition& own = router.result;
        for (int count; first < end; first += count) {
            count = std::min(BLOCK_ROWS, end - first);
            router.route(rows + first, codes ? codes + (i64)first * fit.problem.n_features : nullptr, count,
                         goes_left + first);
            own.n_left += count_left(goes_left + first, count);
            fit.count_work(own_thread, count);
        }
        std::lock_guard<std::mutex> lock(mutex);
        whole = {whole.n_left + own.n_left, whole.n_missing + own.n_missing, fmax(whole.below, own.below),
                 fmin(whole.above, own.above)};
    });
    return whole;
}

void move_rows(Fit& fit, int thread, const u8* goes_left, int n_rows, int n_left,
               std::initializer_list<RowArray> arrays) {
    int n_swaps = n_left - count_left(goes_left, n_left);
    i64 cells = 0;
    for (RowArray array : arrays) cells += array.data ? 1 + array.width / 16 : 0;
    fit.for_runs(thread, n_swaps, fit.n_parts(n_swaps * cells), [&](int first, int end, int own_thread) {
        Strays rights(goes_left, 0, 0, n_left), lefts(goes_left, 1, n_left, n_rows);
        rights.skip(first), lefts.skip(first);
        for (int count = 0; first < end; first += count) {
            rights.refill(count), lefts.refill(count);
            count = std::min({rights.count, lefts.count, end - first});
            for (auto [data, width] : arrays) {
                auto swap = width >= 16  ? swap_rows<16>
                            : width >= 8 ? swap_rows<8>
                            : width >= 4 ? swap_rows<4>
                                         : swap_rows<1>;
                if (data) swap((u8*)data, width, rights.found, lefts.found, count);
            }
            fit.count_work(own_thread, count * cells);
        }
    });
}
