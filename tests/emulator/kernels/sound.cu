// Correct kernels. They give the same results on a GPU, and the checker must not complain of them.
#include "sample_types.cuh"

template <class T, class Combine>
__device__ T block_reduce(T value, Combine combine) {
    __shared__ T partial[32];
    for (int by = 16; by; by /= 2) value = combine(value, __shfl_xor_sync(ALL, value, by));
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
    __syncthreads();
    value = partial[0];
    for (int warp = 1; warp < blockDim.x / 32; warp++) value = combine(value, partial[warp]);
    __syncthreads();
    return value;
}

extern "C" __global__ void __launch_bounds__(1024)
count_bytes(const uint4* vectors, int n_vectors, u32* counts, u64* total) {
    extern __shared__ u32 local[];
    for (int i = threadIdx.x; i < 256; i += blockDim.x) local[i] = 0;
    __syncthreads();
    u64 sum = 0;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n_vectors; i += gridDim.x * blockDim.x) {
        uint4 vector = __ldg(vectors + i);
        const u32 words[] = {vector.x, vector.y, vector.z, vector.w};
        for (int byte = 0; byte < 16; byte++) {
            u32 code = words[byte / 4] >> byte % 4 * 8 & 255;
            atomicAdd(&local[code], 1);
            sum += code;
        }
    }
    sum = block_reduce(sum, [](u64 a, u64 b) { return a + b; });
    if (threadIdx.x == 0) atomicAdd(total, sum);
    for (int i = threadIdx.x; i < 256; i += blockDim.x) atomicAdd(&counts[i], local[i]);
}

// The second warp returns at once.
extern "C" __global__ void warp_operations(const double* values, double* moved, u32* votes) {
    int lane = threadIdx.x;
    if (lane >= 32) return;
    double value = values[lane];
    moved[lane] = __shfl_sync(ALL, value, lane + 35);
    moved[32 + lane] = __shfl_up_sync(ALL, value, 3);
    moved[64 + lane] = __shfl_down_sync(ALL, value, 3);
    moved[96 + lane] = __shfl_xor_sync(ALL, value, 5);
    moved[128 + lane] = __shfl_down_sync(ALL, value, 1, 8);
    __syncwarp();
    moved[160 + lane] = moved[31 - lane];
    u32 ballot = __ballot_sync(ALL, lane % 3 == 1);
    const int results[] = {(int)ballot, __any_sync(ALL, lane == 7), __any_sync(ALL, 0), __all_sync(ALL, lane),
                           __all_sync(ALL, 1), __popc(ballot), __ffs(ballot), __clz(ballot >> 4), __clz(0)};
    if (lane < 9) votes[lane] = results[lane];
}

extern "C" __global__ void extremes(const u64* keys, u64* lowest, u64* highest, u32* bits, int* winners) {
    u64 key = keys[blockIdx.x * blockDim.x + threadIdx.x];
    if (key < *(volatile u64*)lowest) atomicMin(lowest, key);
    atomicMax(highest, key);
    atomicOr(bits, 1u << blockIdx.x);
    if (atomicCAS(winners, 0, 1) == 0) atomicAdd(winners + 1, 1);
}

extern "C" __global__ void arithmetic(double a, double b, double c, double* out) {
    int exponent;
    out[0] = a * b + c;
    out[1] = frexp(48.0 * a, &exponent);
    out[2] = scalbn(ldexp(1.0, exponent), 1);
    out[3] = __double2ll_rn(2.5 + floor(c + 1.5));
    out[4] = fmin(__longlong_as_double(__double_as_longlong(a) | 0x7ff8000000000000), rint(ceil(fabs(c))));
}

__device__ Inner inner_of(int i) {
    Inner inner;
    inner.tag = 0x7b;  // the emulator's poison, so only a write that it saw makes this readable
    inner.value = i;
    return inner;
}

extern "C" __global__ void copy_padded_structs(Inner* out) {
    __shared__ Inner by_field[32], by_call[32];
    by_field[threadIdx.x].tag = threadIdx.x;
    by_field[threadIdx.x].value = 0.5;
    by_call[threadIdx.x] = inner_of(threadIdx.x);
    __syncthreads();
    out[threadIdx.x] = by_field[31 - threadIdx.x];
    out[32 + threadIdx.x] = by_call[31 - threadIdx.x];
}

extern "C" __global__ void take_tickets(int* next, int* tickets) {
    tickets[blockIdx.x * blockDim.x + threadIdx.x] = atomicAdd(next, 1);
}
