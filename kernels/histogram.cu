// Sums by (node, feature, slot, bin), then running sums over the bins with sibling subtraction.
#include "histograms.cuh"
#include "keys.cuh"
#include "tiles.cuh"

constexpr int HISTOGRAM_THREADS = 512;
constexpr int CODES_PER_LOAD = 16;

// A 64-bit atomic on shared memory is a compare-and-swap loop. Two 32-bit ones with a carry are native.
__device__ inline void add_shared(u32* sum, Sum amount) {
    u32 low = (u32)amount, before = atomicAdd(sum, low);
    if (COUNTING) return;
    u32 high = (u32)((u64)amount >> 32) + (before + low < low);
    if (high) atomicAdd(sum + 1, high);
}

// Calls add(cell, amount) for a tile's rows and the features from `first` to `end`, where a cell is
// (feature - first, slot, code). A thread takes 16 codes of one row at a time.
template <class Add>
__device__ inline void add_tile(Tile tile, int node, int first, int end, const Codes& codes,
                                const Statistics& statistics, Add add) {
    int first_load = first / CODES_PER_LOAD, n_loads = (end - 1) / CODES_PER_LOAD - first_load + 1;
    int offset = (first_load + threadIdx.x % n_loads) * CODES_PER_LOAD;
    int line_cells = statistics.layout.n_slots * N_CODES;
    for (int i = threadIdx.x / n_loads; i < tile.count; i += blockDim.x / n_loads) {
        int row = tile.rows[i];
        uint4 loaded = __ldg((const uint4*)&codes.at(row, offset));
        statistics.for_each_increment(row, node, [&](int slot, Sum amount) {
#pragma unroll
            for (int byte = 0; byte < CODES_PER_LOAD; ++byte) {
                u32 word = byte < 4 ? loaded.x : byte < 8 ? loaded.y : byte < 12 ? loaded.z : loaded.w;
                int feature = offset + byte, code = word >> (8 * (byte % 4)) & 0xff;
                if (feature >= first && feature < end)
                    add((feature - first) * line_cells + slot * N_CODES + code, amount);
            }
        });
    }
}

// A block takes one tile and `group` features, a power of two up to 32. `sums` is [owners, features, slots, N_CODES].
extern "C" __global__ void __launch_bounds__(HISTOGRAM_THREADS, 1 + COUNTING)
histogram(Tiles tiles, const int* nodes, Codes codes, Statistics statistics, int group, bool in_shared, Sum* sums) {
    extern __shared__ u32 block_words[];
    constexpr int WORDS = sizeof(Sum) / sizeof(u32);
    int n_groups = (codes.n_features + group - 1) / group;
    int first = blockIdx.x % n_groups * group, end = min(first + group, codes.n_features);
    Tile tile = tiles.at(blockIdx.x / n_groups);
    int node = nodes[tile.owner], line_cells = statistics.layout.n_slots * N_CODES;
    Sum* out = sums + ((i64)tile.owner * codes.n_features + first) * line_cells;
    if (!in_shared) {
        add_tile(tile, node, first, end, codes, statistics,
                 [out](int cell, Sum amount) { atomicAdd(out + cell, amount); });
        return;
    }

    int n_cells = (end - first) * line_cells;
    for (int word = threadIdx.x; word < n_cells * WORDS; word += blockDim.x) block_words[word] = 0;
    __syncthreads();
    add_tile(tile, node, first, end, codes, statistics,
             [&](int cell, Sum amount) { add_shared(block_words + cell * WORDS, amount); });
    __syncthreads();
    bool whole_node = tile.count == tiles.count[tile.owner];
    for (int cell = threadIdx.x; cell < n_cells; cell += blockDim.x) {
        Sum sum = COUNTING ? block_words[cell] : (u64)block_words[WORDS * cell + 1] << 32 | block_words[WORDS * cell];
        if (whole_node) out[cell] = sum;
        else if (sum) atomicAdd(out + cell, sum);
    }
}

// For the categorical features of small nodes, whose few rows would not repay shared memory. One warp a line.
extern "C" __global__ void __launch_bounds__(TASK_THREADS, TASK_BLOCKS)
histogram_small_nodes(Tiles tiles, const int* nodes, Codes codes, Statistics statistics, Histograms histograms) {
    i64 line = warp_number(), owner = line / histograms.lines_per_owner;
    if (line >= histograms.n_lines) return;
    Sum* out = histograms.start(line, statistics.layout);
    for (int i = lane(); i < tiles.count[owner]; i += WARP) {
        int row = tiles.order[tiles.start[owner] + i], code = codes.at(row, histograms.feature(line));
        statistics.for_each_increment(row, nodes[owner],
                                      [&](int slot, Sum amount) { atomicAdd(out + slot * N_CODES + code, amount); });
    }
}

// Histograms of parents, and of this level's nodes for the next. Entries are running sums.
struct Cache {
    const Sum* parents;
    Sum* kept;
    const int* parent_entry;  // of each derived owner
    const int* kept_entry;    // of each owner, or -1; null if none is kept
};

// One warp for each run of N_CODES bins of a built owner. Derived owner i follows the `n_built` built ones,
// and is its parent less built owner i.
extern "C" __global__ void __launch_bounds__(TASK_THREADS, TASK_BLOCKS)
accumulate(Sum* sums, i64 runs_per_owner, int n_built, int n_derived, Cache cache) {
    i64 owner = warp_number() / runs_per_owner, owner_cells = runs_per_owner * N_CODES;
    if (owner >= n_built) return;
    auto store = [&](i64 target, i64 cell, Sum sum) {
        sums[target * owner_cells + cell] = sum;
        if (cache.kept_entry && cache.kept_entry[target] >= 0)
            cache.kept[cache.kept_entry[target] * owner_cells + cell] = sum;
    };
    Sum carry = 0;
    for (int bin = lane(); bin < N_CODES; bin += WARP) {
        i64 cell = warp_number() % runs_per_owner * N_CODES + bin;
        Sum sum = running_sum(sums[owner * owner_cells + cell], carry);
        store(owner, cell, sum);
        if (owner < n_derived)
            store(n_built + owner, cell, cache.parents[cache.parent_entry[owner] * owner_cells + cell] - sum);
    }
}
