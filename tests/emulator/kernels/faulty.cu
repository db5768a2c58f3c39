// One planted fault a kernel. Never run these on a GPU.
#include "sample_types.cuh"

#define FAULTY(name) extern "C" __global__ void name(int* out, const int* in)

FAULTY(lost_barrier) {
    __shared__ int tile[64];
    tile[threadIdx.x] = 0;
    __syncthreads();
    tile[threadIdx.x] = in[threadIdx.x];  // the write
    out[threadIdx.x] = tile[63 - threadIdx.x];  // the read
}

FAULTY(lost_barrier_before_reuse) {
    __shared__ int total;
    if (threadIdx.x == 0) total = 1;
    __syncthreads();
    out[threadIdx.x] = total;
    __syncwarp();
    if (threadIdx.x == 0) total = 2;
}

FAULTY(shuffle_for_warp_barrier) {
    out[threadIdx.x] = 1;
    int neighbour = __shfl_xor_sync(ALL, threadIdx.x, 1);
    out[neighbour] = 2;
}

FAULTY(plus_for_atomic) { out[0] += in[threadIdx.x]; }
FAULTY(plus_for_atomic_between_blocks) { if (threadIdx.x == 0) out[0] += 1; }
FAULTY(plain_look_before_atomic) { if (out[0] > -1000) atomicMin(out, -(int)threadIdx.x); }
FAULTY(volatile_look_at_shared) {
    __shared__ int least;
    if (threadIdx.x == 0) least = 0;
    __syncthreads();
    if (*(volatile int*)&least > -1000) atomicMin(&least, -(int)threadIdx.x);
}
FAULTY(byte_within_a_neighbours_word) {
    if (threadIdx.x == 0) out[0] = 1;
    if (threadIdx.x == 1) ((u8*)out)[3] = 1;
}

FAULTY(write_past_the_end) { out[threadIdx.x + 1] = 0; }
FAULTY(read_before_the_start) { out[threadIdx.x] = in[(int)threadIdx.x - 1]; }
FAULTY(atomic_past_the_end) { atomicAdd(out + 64, 1); }
FAULTY(write_to_const) { ((int*)in)[threadIdx.x] = 0; }
FAULTY(null_pointer) { *(in[0] ? out : nullptr) = 0; }
FAULTY(misaligned_vector) { out[threadIdx.x] = __ldg((const uint4*)(in + 2)).x; }

FAULTY(past_dynamic_shared) {
    extern __shared__ int slots[];
    slots[threadIdx.x + 1] = 0;
}

FAULTY(past_a_local_array) {
    int sums[4] = {};
    sums[threadIdx.x % 5] = 1;
    out[threadIdx.x] = sums[0];
}

FAULTY(shared_left_by_another_block) {
    __shared__ int count;
    if (blockIdx.x == 0 && threadIdx.x == 0) count = 0;
    __syncthreads();
    atomicAdd(&count, 1);
}

__device__ Inner make_inner(double value) { return {1, value}; }
FAULTY(returned_struct_past_the_end) { ((Inner*)out)[threadIdx.x] = make_inner(1); }

FAULTY(barrier_in_a_branch) {
    if (threadIdx.x < 32) __syncthreads();
    else __syncthreads();
}
FAULTY(barrier_after_return) {
    if (threadIdx.x >= 32) return;
    __syncthreads();
}
FAULTY(shuffle_in_a_branch) { if (threadIdx.x % 2) out[threadIdx.x] = __shfl_sync(ALL, 1, 0); }

FAULTY(overflowing_offset) { out[threadIdx.x] = in[threadIdx.x] * 100000000; }
FAULTY(shift_by_the_width) { out[threadIdx.x] = 1u << in[threadIdx.x]; }
FAULTY(cast_out_of_range) { out[threadIdx.x] = (int)(in[threadIdx.x] * 1e30); }

extern "C" __global__ void scale(int* out, const int* in, int factor) { out[threadIdx.x] = in[threadIdx.x] * factor; }
