// Gathers the rows of open bins: into lists for those that will be sorted, into second histograms for the rest.
#include "histograms.cuh"
#include "keys.cuh"
#include "spans.cuh"
#include "tiles.cuh"

// One warp an open line. A second histogram starts with the sums before its span in bin 0, and those of missing
// values in the last bin, so that it is scanned exactly as a node's is.
extern "C" __global__ void __launch_bounds__(TASK_THREADS, TASK_BLOCKS)
list_spans(const LineStart* starts, int n_starts, Histograms histograms, Layout layout, const u32* open_sets,
           int sorted_rows, Span* spans, Sum* second_sums, int* second_places, int* second_features) {
    if (warp_number() >= n_starts) return;
    LineStart next = starts[warp_number()];
    Line line = histograms.at(next.line, layout);
    for (int bin = lane(); bin < N_CODES; bin += WARP) {
        u32 votes = open_sets[(i64)next.line * SET_WORDS + bin / WARP];
        if (!votes) continue;
        int count = votes >> lane() & 1 ? line.count_inside(bin) : 0, is_large = count > sorted_rows;
        int small_rows = is_large ? 0 : count;
        int first_member = running_sum(small_rows, next.first_member) - small_rows;
        int large = running_sum(is_large, next.first_large) - 1;
        int span = next.first_span + count_before_lane(votes);
        next.first_span += __popc(votes);
        if (!count) continue;
        i64 extent = histograms.extent(next.line, bin), low = histograms.low[extent], high = histograms.high[extent];
        int shift = 64 - __clzll(((u64)high - (u64)low) / (N_CODES - 2));
        spans[span] = {low, high, next.line, bin, count, first_member, is_large ? large : -1, shift};
        if (!is_large) continue;
        second_places[large] = histograms.place(next.line);
        second_features[large] = histograms.feature(next.line);
        for (int slot = 0; slot < layout.n_slots; ++slot) {
            Sum* run = second_sums + ((i64)large * layout.n_slots + slot) * N_CODES;
            run[0] = line.through(slot, bin - 1);
            run[MISSING_CODE] = line.inside(slot, MISSING_CODE);
        }
    }
}

// One warp a tile; owners are routes.
extern "C" __global__ void __launch_bounds__(TASK_THREADS, TASK_BLOCKS)
collect(Tiles tiles, const Route* routes, const Span* spans, Matrix X, Statistics statistics, int* n_members,
        int* members, Histograms second) {
    if (warp_number() >= tiles.n_tiles) return;
    Tile tile = tiles.at(warp_number());
    Route route = routes[tile.owner];
    int last_span = route.first_span + route.n_spans - 1;
    i64 lowest = spans[route.first_span].low, highest = spans[last_span].high;
    for (int i = lane(); i < tile.count; i += WARP) {
        int row = tile.rows[i];
        i64 key = X.key(row, route.feature);
        if (key < lowest || key > highest) continue;
        int number = route.first_span;
        for (int last = last_span; number < last;) {
            int middle = number + (last - number) / 2;
            if (spans[middle].high < key) number = middle + 1;
            else last = middle;
        }
        Span span = spans[number];
        if (key < span.low) continue;
        if (span.large < 0) {
            members[span.first_member + atomicAdd(n_members + number, 1)] = row;
            continue;
        }
        int bin = 1 + (int)(((u64)key - (u64)span.low) >> span.shift);
        lower_to(second.low + (i64)span.large * N_CODES + bin, key);
        raise_to(second.high + (i64)span.large * N_CODES + bin, key);
        Sum* sums = second.start(span.large, statistics.layout) + bin;
        statistics.for_each_increment(row, route.node,
                                      [sums](int slot, Sum amount) { atomicAdd(sums + slot * N_CODES, amount); });
    }
}
