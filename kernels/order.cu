// The root's rows: those of positive weight, in rising order. A warp takes `stretch` rows.
#include "warp.cuh"

struct WeightSurvey {
    double total;
    int n_positive;
    int n_fractional;
};

extern "C" __global__ void __launch_bounds__(TASK_THREADS, TASK_BLOCKS)
survey_weights(const double* weights, i64 n_rows, int stretch, WeightSurvey* surveys) {
    i64 first = warp_number() * stretch;
    if (first >= n_rows) return;
    WeightSurvey own = {0.0, 0, 0};
    for (i64 row = first + lane(); row < min(first + stretch, n_rows); row += WARP) {
        double weight = weights[row];
        own = {own.total + weight, own.n_positive + (weight > 0.0), own.n_fractional + (weight != rint(weight))};
    }
    WeightSurvey all = {warp_sum(own.total), warp_sum(own.n_positive), warp_sum(own.n_fractional)};
    if (lane() == 0) surveys[warp_number()] = all;
}

// `weights` may be null. `starts` gives where each warp's rows go.
extern "C" __global__ void __launch_bounds__(TASK_THREADS, TASK_BLOCKS)
list_rows(const double* weights, i64 n_rows, int stretch, const int* starts, int* order) {
    i64 first = warp_number() * stretch, end = min(first + stretch, n_rows);
    if (first >= n_rows) return;
    int next = starts[warp_number()];
    for (; first < end; first += WARP) {
        i64 row = first + lane();
        bool present = row < end && (!weights || weights[row] > 0.0);
        u32 votes = __ballot_sync(ALL_LANES, present);
        if (present) order[next + count_before_lane(votes)] = (int)row;
        next += __popc(votes);
    }
}
