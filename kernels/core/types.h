// What differs between NVRTC, which has no standard headers, and a host compiler. Only this file knows.
#pragma once

#ifdef __CUDACC_RTC__
#define PORTABLE __device__ inline
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")
#else
#include <math.h>
#include <string.h>
#define PORTABLE inline
#define UNROLL
#define NO_UNROLL
#endif

typedef signed char i8;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

#ifdef __CUDACC_RTC__
PORTABLE i64 bits_of(double value) { return __double_as_longlong(value); }
PORTABLE double double_of(i64 bits) { return __longlong_as_double(bits); }
#else
PORTABLE i64 bits_of(double value) {
    i64 bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}
PORTABLE double double_of(i64 bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}
#endif

// The most bins of a feature, that of missing values included.
constexpr int MAX_BINS = 256;
// A set of bins or categories, one bit each.
constexpr int SET_WORDS = MAX_BINS / 32;

PORTABLE bool set_has(const u32* set, int member) { return set[member / 32] >> (member % 32) & 1; }

PORTABLE double minus_infinity() { return double_of(-(1ll << 52)); }
