// Vector instructions beyond the baseline, chosen at run time, so that one binary serves every processor.
#pragma once
#include <cstdlib>

#if defined(__x86_64__) || (defined(_M_X64) && !defined(_M_ARM64EC))
#include <immintrin.h>
#define WITH_AVX2 1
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
#define WITH_AVX2 0
#endif

inline void prefetch([[maybe_unused]] const void* address) {
#if defined(__GNUC__) || defined(__clang__)
    __builtin_prefetch(address);
#elif WITH_AVX2
    _mm_prefetch((const char*)address, _MM_HINT_T0);
#endif
}

// Keeps a rare path out of a hot loop, whose values then stay in registers.
#ifdef _MSC_VER
#define NO_INLINE __declspec(noinline)
#else
#define NO_INLINE __attribute__((noinline))
#endif
