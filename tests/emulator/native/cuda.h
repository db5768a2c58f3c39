// CUDA C++ for g++. Like NVRTC it has no standard headers, so what compiles here should compile there.
#pragma once
#include "abi.h"

// Flattened because ThreadSanitizer does not see a struct that a call takes or returns by value.
#define __global__ __attribute__((flatten, noinline))
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))
// Every fiber runs on one host thread. This gathers a file's shared variables in one segment.
#define __shared__ thread_local

// Each thread sees constants: the scheduler sets them before it resumes one.
extern "C" __attribute__((visibility("default"))) const uint3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = 32;
typedef unsigned long size_t;

struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
inline uint2 make_uint2(unsigned x, unsigned y) { return {x, y}; }
inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }
template <class T> T __ldg(const T* address) { return *address; }

// Barriers and warp operations

#define EMU_SITE const char *file = __builtin_FILE(), int line = __builtin_LINE()
inline void __syncthreads(EMU_SITE) { emu_barrier(emu_BLOCK_BARRIER, ~0u, file, line); }
inline void __syncwarp(unsigned mask = ~0u, EMU_SITE) { emu_barrier(emu_WARP_BARRIER, mask, file, line); }
inline unsigned __ballot_sync(unsigned mask, int vote, EMU_SITE) { return emu_ballot(mask, vote, file, line); }
inline int __any_sync(unsigned mask, int vote, EMU_SITE) { return emu_ballot(mask, vote, file, line) != 0; }
inline int __all_sync(unsigned mask, int vote, EMU_SITE) { return emu_ballot(mask, !vote, file, line) == 0; }

// `source` is a lane of the caller's group of `width` lanes. One outside the group means the caller.
template <class Bits, class T>
T emu_take(unsigned mask, T value, long long source, int width, const char* file, int line) {
    int lane = threadIdx.x % 32;
    int from = source >= 0 && source < width ? lane / width * width + (int)source : lane;
    return __builtin_bit_cast(T, (Bits)emu_shuffle(mask, __builtin_bit_cast(Bits, value), from, file, line));
}

#define EMU_SHUFFLES(T, Bits)                                                                      \
    inline T __shfl_sync(unsigned mask, T value, int lane, int width = 32, EMU_SITE) {             \
        return emu_take<Bits>(mask, value, lane & (width - 1), width, file, line);                 \
    }                                                                                              \
    inline T __shfl_up_sync(unsigned mask, T value, unsigned by, int width = 32, EMU_SITE) {       \
        return emu_take<Bits>(mask, value, threadIdx.x % width - (by & 31ll), width, file, line);  \
    }                                                                                              \
    inline T __shfl_down_sync(unsigned mask, T value, unsigned by, int width = 32, EMU_SITE) {     \
        return emu_take<Bits>(mask, value, threadIdx.x % width + (by & 31ll), width, file, line);  \
    }                                                                                              \
    inline T __shfl_xor_sync(unsigned mask, T value, int bits, EMU_SITE) {                         \
        return emu_take<Bits>(mask, value, (threadIdx.x ^ bits) % 32, 32, file, line);             \
    }
EMU_SHUFFLES(int, unsigned)
EMU_SHUFFLES(unsigned, unsigned)
EMU_SHUFFLES(float, unsigned)
EMU_SHUFFLES(long long, unsigned long long)
EMU_SHUFFLES(unsigned long long, unsigned long long)
EMU_SHUFFLES(double, unsigned long long)

// Atomics. Fibers switch only where they wait, so a plain update is indivisible.

#ifdef __SANITIZE_THREAD__
#define EMU_ATOMIC __attribute__((no_sanitize("thread", "undefined"), noinline)) inline
#define EMU_REPORT_ATOMIC emu_atomic(address, sizeof *address);
#else
#define EMU_ATOMIC inline
#define EMU_REPORT_ATOMIC
#endif
#define EMU_UPDATE(T, updated) { EMU_REPORT_ATOMIC T old = *address; *address = updated; return old; }
#define EMU_ATOMICS_BUT_ADD(T)                                                              \
    EMU_ATOMIC T atomicMin(T* address, T value) EMU_UPDATE(T, value < old ? value : old)    \
    EMU_ATOMIC T atomicMax(T* address, T value) EMU_UPDATE(T, value > old ? value : old)    \
    EMU_ATOMIC T atomicOr(T* address, T value) EMU_UPDATE(T, old | value)                   \
    EMU_ATOMIC T atomicAnd(T* address, T value) EMU_UPDATE(T, old & value)
#define EMU_ATOMICS(T)                                                                            \
    EMU_ATOMICS_BUT_ADD(T)                                                                        \
    EMU_ATOMIC T atomicAdd(T* address, T value) EMU_UPDATE(T, (T)(0ull + old + value))            \
    EMU_ATOMIC T atomicExch(T* address, T value) EMU_UPDATE(T, value)                             \
    EMU_ATOMIC T atomicCAS(T* address, T seen, T value) EMU_UPDATE(T, old == seen ? value : old)
EMU_ATOMICS(int)
EMU_ATOMICS(unsigned)
EMU_ATOMICS(unsigned long long)
EMU_ATOMICS_BUT_ADD(long long)

// Bits

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}
#define EMU_CAST(name, To, From) inline To name(From x) { return __builtin_bit_cast(To, x); }
EMU_CAST(__double_as_longlong, long long, double)
EMU_CAST(__longlong_as_double, double, long long)
EMU_CAST(__float_as_uint, unsigned, float)
EMU_CAST(__uint_as_float, float, unsigned)
EMU_CAST(__float_as_int, int, float)
EMU_CAST(__int_as_float, float, int)

// Arithmetic. All is exact but the logarithms, whose last bits differ from the GPU's.

extern "C" {
#pragma GCC visibility push(default)
double rint(double), ceil(double), floor(double), fabs(double), sqrt(double), log(double), log2(double);
double fmin(double, double), fmax(double, double), frexp(double, int*), ldexp(double, int), scalbn(double, int);
float fabsf(float), sqrtf(float), logf(float), log2f(float), fminf(float, float), fmaxf(float, float);
#pragma GCC visibility pop
}
inline bool isnan(double x) { return x != x; }
inline bool isinf(double x) { return __builtin_isinf(x); }
inline bool isfinite(double x) { return __builtin_isfinite(x); }
inline long long __double2ll_rn(double x) {
    if (x >= 0x1p63) return 0x7fffffffffffffff;
    return x > -0x1p63 ? (long long)rint(x) : -0x7fffffffffffffff - 1;
}

// Overloads as in CUDA, not a template: a mix of 32 and 64 bits is ambiguous there too.
#define EMU_MIN_MAX(Result, A, B)                                                      \
    inline Result min(A a, B b) { return (Result)a < (Result)b ? a : b; }              \
    inline Result max(A a, B b) { return (Result)a > (Result)b ? a : b; }
#define EMU_INTEGER_MIN_MAX(T)                     \
    EMU_MIN_MAX(T, T, T)                           \
    EMU_MIN_MAX(unsigned T, unsigned T, T)         \
    EMU_MIN_MAX(unsigned T, T, unsigned T)         \
    EMU_MIN_MAX(unsigned T, unsigned T, unsigned T)
EMU_INTEGER_MIN_MAX(int)
EMU_INTEGER_MIN_MAX(long long)
inline float min(float a, float b) { return fminf(a, b); }
inline float max(float a, float b) { return fmaxf(a, b); }
inline double min(double a, double b) { return fmin(a, b); }
inline double max(double a, double b) { return fmax(a, b); }
inline int abs(int x) { return x < 0 ? -x : x; }
inline long long abs(long long x) { return x < 0 ? -x : x; }
