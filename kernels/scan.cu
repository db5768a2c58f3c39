// Scores every bin edge of every line, then finds the bins that could hide a better cut. One warp a line.
#include "candidates.cuh"
#include "criteria.cuh"
#include "histograms.cuh"
#include "spans.cuh"

extern "C" __global__ void __launch_bounds__(TASK_THREADS, TASK_BLOCKS)
scan_edges(Histograms histograms, Frontier frontier, Layout layout, const u8* categorical, Candidate* candidates) {
    i64 number = warp_number();
    if (number >= histograms.n_lines) return;
    int place = histograms.place(number), feature = histograms.feature(number);
    if (place < 0 || categorical[feature] || !frontier.may_use(place, feature))
        return propose_nothing(candidates + number);
    Line line = histograms.at(number, layout);
    Scorer scorer(frontier, layout, place, feature);
    int n_missing = line.count_inside(MISSING_CODE);
    Cut best = Cut::none();
    for (int bin = lane(); bin < MISSING_CODE; bin += WARP) {
        int n_present = line.count_through(bin);
        if (n_present == line.count_through(bin - 1)) continue;
        i64 key = bin;
        if (histograms.high) {
            key = histograms.high[histograms.extent(number, bin)];
            // Bin 0 of a second histogram stands for the rows before its span, and has no extent.
            if (key < histograms.low[histograms.extent(number, bin)]) continue;
        }
        for (int missing_left = 0; missing_left <= (n_missing > 0); ++missing_left) {
            double score = scorer.score(n_present + missing_left * n_missing, line.left_weight(bin, missing_left),
                                        [&](int slot) { return (double)line.left(slot, bin, missing_left); });
            best.consider({score, numeric_rank(n_present, missing_left), key});
        }
    }
    propose(candidates + number, warp_best(best), place, frontier.path[place], feature);
}

// Whether a cut inside the bin could score `needed`.
__device__ inline bool could_reach(double needed, const Line& line, const Scorer& scorer, int bin, bool missing_left,
                                   double reach) {
    const Layout& layout = scorer.layout;
    double before = line.left_weight(bin - 1, missing_left), inside = line.weight_inside(bin), total = scorer.weight;
    auto excess = [&](int slot) {
        return layout.is_regression() ? (double)line.inside(layout.n_masses + slot, bin) : 0.0;
    };

    // First a loose bound with no logarithm, from the furthest that each mass can stray from its expected value.
    double squares = 0.0;
    for (int slot = 0; slot < layout.n_masses; ++slot) {
        if (scorer.masses[slot] == 0.0) continue;
        double share = scorer.masses[slot] / total, mass = line.inside(slot, bin);
        double start = line.left(slot, bin - 1, missing_left) - before * share, end = start + (mass - inside * share);
        double rise = layout.is_regression() ? excess(slot) : mass * (1.0 - share);
        double furthest = fmax(start + rise, rise - end);
        squares += layout.deviance ? furthest * furthest / (share + scorer.offset(slot)) : furthest * furthest;
    }
    double balance = fmin(before * (total - before), (before + inside) * (total - before - inside));
    if (squares * total < needed * balance) return false;

    double bound = 0.0;
    for (int slot = 0; slot < layout.n_masses; ++slot)
        if (scorer.masses[slot] > 0.0)
            bound += term_bound(scorer, slot, {(double)line.left(slot, bin - 1, missing_left), before},
                                {(double)line.inside(slot, bin), inside}, excess(slot), reach);
    return bound >= needed;
}

// A score below `best * kept_share - margins[place]` cannot win. `open_sets` is [lines, SET_WORDS].
extern "C" __global__ void __launch_bounds__(TASK_THREADS, TASK_BLOCKS)
open_bins(Histograms histograms, Frontier frontier, Statistics statistics, const Candidate* best, const double* margins,
          double kept_share, int sorted_rows, u32* open_sets, OpenLine* open_lines, int* n_open_lines) {
    i64 number = warp_number();
    if (number >= histograms.n_lines) return;
    int place = histograms.place(number), feature = histograms.feature(number);
    if (place < 0 || !frontier.may_use(place, feature)) return;
    const Layout& layout = statistics.layout;
    Line line = histograms.at(number, layout);
    Scorer scorer(frontier, layout, place, feature);
    double needed = best[place].place < 0 ? 0.0 : fmax(best[place].cut.score * kept_share - margins[place], 0.0);
    double reach = layout.is_regression() ? statistics.units.reach[frontier.node[place]] : 1.0;
    int n_missing = line.count_inside(MISSING_CODE);
    int n_spans = 0, n_large = 0, small_rows = 0;
    for (int bin = lane(); bin < N_CODES; bin += WARP) {
        // A bin of one value, as those of categories and of missing values are, hides nothing.
        i64 extent = histograms.extent(number, bin);
        int count = histograms.low[extent] < histograms.high[extent] ? line.count_inside(bin) : 0;
        bool open = false;
        for (int missing_left = 0; count > 1 && !open && missing_left <= (n_missing > 0); ++missing_left) {
            int before = line.count_through(bin - 1) + missing_left * n_missing;
            open = scorer.allows_between(before, before + count, line.left_weight(bin - 1, missing_left),
                                         line.left_weight(bin, missing_left)) &&
                   could_reach(needed, line, scorer, bin, missing_left, reach);
        }
        u32 votes = __ballot_sync(ALL_LANES, open);
        if (lane() == 0) open_sets[number * SET_WORDS + bin / WARP] = votes;
        n_spans += __popc(votes);
        if (open && count > sorted_rows) n_large += 1;
        else if (open) small_rows += count;
    }
    if (!n_spans) return;
    n_large = warp_sum(n_large), small_rows = warp_sum(small_rows);
    if (lane() == 0)
        open_lines[atomicAdd(n_open_lines, 1)] = {(int)number, place, feature, n_spans, n_large, small_rows};
}
