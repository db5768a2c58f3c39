// Binning: a sorted sample for the host to choose edges from, then one code a cell.
#include "keys.cuh"
#include "sort.cuh"

constexpr int BIN_THREADS = 512;
// Their edges and extents fill the 48 KiB of shared memory that every GPU gives a block.
constexpr int BIN_FEATURES = 8;

// One block a feature. `sample` is [features, n_sampled].
extern "C" __global__ void __launch_bounds__(BIN_THREADS)
sort_sample(Matrix X, const int* order, const int* positions, int n_sampled, i64* sample) {
    i64* keys = sample + (i64)blockIdx.x * n_sampled;
    for (int i = threadIdx.x; i < n_sampled; i += blockDim.x) keys[i] = X.key(order[positions[i]], blockIdx.x);
    auto order_pair = [keys](int i, int j) {
        i64 first = keys[i], second = keys[j];
        if (first > second) keys[i] = second, keys[j] = first;
    };
    sort_network(n_sampled, threadIdx.x, blockDim.x, order_pair, [] { __syncthreads(); });
}

// A block takes BIN_FEATURES features of `block_rows` rows. `edges`, `low` and `high` are [features, N_CODES].
extern "C" __global__ void __launch_bounds__(BIN_THREADS)
encode(Matrix X, i64 n_rows, int block_rows, const i64* edges, Codes codes, i64* low, i64* high) {
    __shared__ i64 block_edges[BIN_FEATURES * N_CODES];
    __shared__ i64 block_low[BIN_FEATURES * N_CODES], block_high[BIN_FEATURES * N_CODES];
    int n_groups = (codes.n_features + BIN_FEATURES - 1) / BIN_FEATURES;
    int first_feature = blockIdx.x % n_groups * BIN_FEATURES;
    int n_features = min(BIN_FEATURES, codes.n_features - first_feature);
    i64 first_bin = (i64)first_feature * N_CODES;
    // Features are interleaved, or the lanes' searches would all start in the same bank.
    auto shared_index = [](int column, int code) { return code * BIN_FEATURES + column; };
    for (int bin = threadIdx.x; bin < n_features * N_CODES; bin += blockDim.x) {
        int index = shared_index(bin / N_CODES, bin % N_CODES);
        block_edges[index] = edges[first_bin + bin];
        block_low[index] = EMPTY_LOW;
        block_high[index] = EMPTY_HIGH;
    }
    __syncthreads();

    int column = threadIdx.x % BIN_FEATURES;
    i64 first_row = (i64)(blockIdx.x / n_groups) * block_rows, end = min(first_row + block_rows, n_rows);
    for (i64 row = first_row + threadIdx.x / BIN_FEATURES; row < end && column < n_features;
         row += blockDim.x / BIN_FEATURES) {
        i64 key = X.key(row, first_feature + column);
        // Edges are padded with +inf, so the key of a missing value passes them all and gets the last code.
        int code = 0;
#pragma unroll
        for (int step = N_CODES / 2; step; step /= 2)
            if (block_edges[shared_index(column, code + step - 1)] < key) code += step;
        codes.at(row, first_feature + column) = code;
        lower_to(block_low + shared_index(column, code), key);
        raise_to(block_high + shared_index(column, code), key);
    }
    __syncthreads();

    for (int bin = threadIdx.x; bin < n_features * N_CODES; bin += blockDim.x) {
        int index = shared_index(bin / N_CODES, bin % N_CODES);
        lower_to(low + first_bin + bin, block_low[index]);
        raise_to(high + first_bin + bin, block_high[index]);
    }
}
