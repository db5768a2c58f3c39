// NVRTC has no standard headers.
#pragma once

typedef signed char i8;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

constexpr int N_CODES = 256;
constexpr int MISSING_CODE = N_CODES - 1;
constexpr int SET_WORDS = N_CODES / 32;  // a set of codes, one bit each

__device__ inline double minus_infinity() { return __longlong_as_double(-(1ll << 52)); }

__device__ inline bool set_has(const u32* set, int code) { return set[code / 32] >> (code % 32) & 1; }
