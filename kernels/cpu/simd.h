// Vector instructions beyond the baseline, chosen at run time, so that one binary serves every processor.
#pragma once
#include <array>
#include <cstdlib>
#include <initializer_list>

#include "../core/types.h"

#if defined(__x86_64__) || (defined(_M_X64) && !defined(_M_ARM64EC))
#include <immintrin.h>
#define ON_X86 1
#ifdef _MSC_VER
#include <intrin.h>
#endif
#if defined(__GNUC__) || defined(__clang__)
#define TARGET_AVX2 __attribute__((target("avx2,popcnt")))
#else
#define TARGET_AVX2
#endif

// GPUTREE_NO_AVX2 lets a test take the portable path.
inline bool has_avx2() {
    static const bool found = [] {
#ifdef _MSC_VER
        int basic[4], extended[4];
        __cpuid(basic, 1), __cpuidex(extended, 7, 0);
        // The system must also save the wide registers.
        return (basic[2] >> 27 & 3) == 3 && (_xgetbv(0) & 6) == 6 && (extended[1] >> 5 & 1);
#else
        return __builtin_cpu_supports("avx2") != 0;
#endif
    }() && !std::getenv("GPUTREE_NO_AVX2");
    return found;
}
#else
#define ON_X86 0
#endif

#if ON_X86 && (defined(__GNUC__) || defined(__clang__))
template <class Work>
TARGET_AVX2 __attribute__((flatten)) void with_avx2(Work work) {
    work();
}

// Calls work(), compiled for the widest vectors that the processor has.
template <class Work>
void vectorised(Work work) {
    has_avx2() ? with_avx2(work) : work();
}
#else
template <class Work>
void vectorised(Work work) {
    work();
}
#endif

// Of whole numbers, which any order of adding gives alike. A compiler may not change the order itself.
inline double add_up(const double* terms, int count) {
    double total = 0.0;
    int i = 0;
    if (count >= 16) {
        double lanes[8] = {};
        for (; i + 8 <= count; i += 8)
            for (int lane = 0; lane < 8; ++lane) lanes[lane] += terms[i + lane];
        for (double lane : lanes) total += lane;
    }
    for (; i < count; ++i) total += terms[i];
    return total;
}

// NaN is passed over.
inline void widen_range(const double* values, int count, double& low, double& high) {
    double least = low, greatest = high;
    int i = 0;
#if ON_X86
    if (count >= 8) {
        __m128d lows[2] = {_mm_set1_pd(low), _mm_set1_pd(low)}, highs[2] = {_mm_set1_pd(high), _mm_set1_pd(high)};
        for (; i + 4 <= count; i += 4)
            for (int half : {0, 1}) {
                __m128d own = _mm_loadu_pd(values + i + 2 * half);
                lows[half] = _mm_min_pd(own, lows[half]), highs[half] = _mm_max_pd(own, highs[half]);
            }
        double ends[4];
        _mm_storeu_pd(ends, _mm_min_pd(lows[0], lows[1])), _mm_storeu_pd(ends + 2, _mm_max_pd(highs[0], highs[1]));
        least = lesser(ends[0], ends[1]), greatest = greater(ends[2], ends[3]);
    }
#endif
    for (; i < count; ++i) least = lesser(values[i], least), greatest = greater(values[i], greatest);
    low = least, high = greatest;
}

// From 0 to 2^52. AVX2 has no instruction for the cast.
inline u64 whole_number(double value) { return bits_of(value + 0x1p52) - bits_of(0x1p52); }

// In one instruction, where the compiler has a vector type.
template <size_t COUNT>
void add_lanes(u64* sums, const std::array<u64, COUNT>& amounts) {
#if defined(__GNUC__) || defined(__clang__)
    typedef u64 Vector __attribute__((vector_size(8 * COUNT), aligned(8), may_alias));
    *(Vector*)sums += *(const Vector*)amounts.data();
#else
    for (size_t lane = 0; lane < COUNT; ++lane) sums[lane] += amounts[lane];
#endif
}

inline void prefetch([[maybe_unused]] const void* address) {
#if defined(__GNUC__) || defined(__clang__)
    __builtin_prefetch(address);
#elif ON_X86
    _mm_prefetch((const char*)address, _MM_HINT_T0);
#endif
}

// Keeps a rare path out of a hot loop, whose values then stay in registers.
#ifdef _MSC_VER
#define NO_INLINE __declspec(noinline)
#else
#define NO_INLINE __attribute__((noinline))
#endif
