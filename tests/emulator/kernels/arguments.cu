// Kernels that give back what they were passed.
#include "sample_types.cuh"
#include "sample_types.cuh"

extern "C" __global__ void echo_scalars(bool flag, i64 whole, double real, i64* __restrict__ integers, double* reals) {
    integers[0] = flag, integers[1] = whole, reals[0] = real;
}

extern "C" __global__ void __launch_bounds__(2 * 16) echo_struct(const Outer outer, Inner* inners, i64* out) {
    out[0] = outer.flag, out[1] = outer.small, out[2] = outer.medium, out[3] = outer.last();
    inners[1] = outer.inner;
}

extern "C" __global__ void echo_strided(const void* cells, i64 stride, const u8* mask, double* out) {
    bool wanted = !mask || mask[threadIdx.x];
    out[threadIdx.x] = wanted ? *(const double*)((const char*)cells + threadIdx.x * stride) : -1;
}

extern "C" __global__ void reverse_through_shared(int* values, i64 count) {
    __shared__ int last;
    extern __shared__ __align__(16) int staged[];
    if (threadIdx.x == 0) last = count - 1;
    for (int i = threadIdx.x; i < count; i += blockDim.x) staged[i] = values[i];
    __syncthreads();
    for (int i = threadIdx.x; i < count; i += blockDim.x) values[i] = staged[last - i];
}
