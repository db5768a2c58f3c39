// Searches sets of categories, as gputree/backends/numpy/categories.py does. One warp a line.
// A *group* is a category that the node has, or its missing values.
#include "histograms.cuh"
#include "keys.cuh"
#include "sorted_list.cuh"

constexpr int MAX_ENUMERATED_GROUPS = 8;

struct GroupItems {
    static constexpr bool ARE_ROWS = false;
    const Line& line;

    __device__ int count(int code) const { return line.count_inside(code); }
    __device__ Sum weight(int code) const { return line.weight_inside(code); }
    __device__ Sum mass(int code, int slot) const { return line.inside(slot, code); }
};

// Lists the groups' codes in rising order, and gives their number.
__device__ inline int list_groups(SortedList& list, const GroupItems& groups) {
    int n_groups = 0;
    for (int code = lane(); code < N_CODES; code += WARP) {
        bool present = groups.count(code) > 0;
        u32 votes = __ballot_sync(ALL_LANES, present);
        if (present) list.item[n_groups + count_before_lane(votes)] = code;
        n_groups += __popc(votes);
    }
    __syncwarp();
    return n_groups;
}

// Every way to part the groups, with the last one on the right. Here and below a cut's key is its left count.
__device__ inline Cut try_subsets(const SortedList& list, int n_groups, const GroupItems& groups,
                                  const Scorer& scorer) {
    Cut best = Cut::none();
    for (int subset = 1 + lane(); subset < 1 << (n_groups - 1); subset += WARP) {
        auto total = [&](auto amount) {
            Sum sum = 0;
            for (int rest = subset; rest; rest &= rest - 1) sum += amount(list.item[__ffs(rest) - 1]);
            return sum;
        };
        int count = total([&](int code) { return groups.count(code); });
        double score = scorer.score(count, total([&](int code) { return groups.weight(code); }), [&](int slot) {
            return (double)total([&](int code) { return groups.mass(code, slot); });
        });
        best.consider({score, subset, count});
    }
    return warp_best(best);
}

__device__ inline void sort_by_share(SortedList& list, int n_groups, const GroupItems& groups, int slot) {
    __syncwarp();
    for (int i = lane(); i < n_groups; i += WARP)
        list.key[i] = key_of((double)groups.mass(list.item[i], slot) / (double)groups.weight(list.item[i]));
    list.sort(n_groups);
}

// Every prefix of the groups in rising order of one mass's share, for each mass in turn.
__device__ inline Cut try_orders(SortedList& list, int n_groups, const GroupItems& groups, const Scorer& scorer) {
    Cut best = Cut::none();
    for (int slot = 0; slot < scorer.layout.n_masses; ++slot) {
        if (scorer.masses[slot] == 0.0) continue;
        sort_by_share(list, n_groups, groups, slot);
        list.score_cuts(n_groups - 1, scorer, groups, NothingBefore{0, 0}, [](int) { return true; });
        for (int i = lane(); i < n_groups - 1; i += WARP)
            best.consider({list.score[i], (i64)slot * N_CODES + i, list.left_count[i]});
    }
    return warp_best(best);
}

// `sets` is [lines, SET_WORDS]: the codes that go left.
extern "C" __global__ void __launch_bounds__(TASK_THREADS, TASK_BLOCKS)
scan_categories(Histograms histograms, Frontier frontier, Layout layout, const u8* categorical, Candidate* candidates,
                u32* sets) {
    __shared__ SortedList lists[WARPS_PER_BLOCK];
    __shared__ bool sides[WARPS_PER_BLOCK][N_CODES];
    i64 number = warp_number();
    if (number >= histograms.n_lines) return;
    int place = histograms.place(number), feature = histograms.feature(number);
    if (place < 0 || !categorical[feature] || !frontier.may_use(place, feature))
        return propose_nothing(candidates + number);
    SortedList& list = lists[warp_in_block()];
    Line line = histograms.at(number, layout);
    GroupItems groups = {line};
    Scorer scorer(frontier, layout, place, feature);
    int n_groups = list_groups(list, groups);
    bool enumerated = n_groups <= MAX_ENUMERATED_GROUPS;
    Cut best = enumerated ? try_subsets(list, n_groups, groups, scorer) : try_orders(list, n_groups, groups, scorer);
    if (best.score == minus_infinity()) return propose_nothing(candidates + number);

    if (!enumerated) sort_by_share(list, n_groups, groups, best.rank / N_CODES);
    bool* goes_left = sides[warp_in_block()];
    for (int i = lane(); i < n_groups; i += WARP)
        goes_left[list.item[i]] = enumerated ? best.rank >> i & 1 : i <= best.rank % N_CODES;
    __syncwarp();
    bool missing_left = groups.count(MISSING_CODE) ? goes_left[MISSING_CODE] : 2 * best.key > scorer.count;
    for (int code = lane(); code < N_CODES; code += WARP) {
        // Categories that the node lacks go as missing values do.
        u32 votes = __ballot_sync(ALL_LANES, groups.count(code) ? goes_left[code] : missing_left);
        if (lane() == 0) sets[number * SET_WORDS + code / WARP] = votes;
    }
    propose(candidates + number, {best.score, 2 * best.rank + missing_left, 0}, place, frontier.path[place], feature);
}
