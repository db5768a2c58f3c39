#pragma once

typedef signed char i8;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
using i64 = long long;
constexpr u32 ALL = 0xffffffffu;

struct Inner {
    u8 tag;  // padding follows
    double value;
};

struct Outer {
    bool flag;
    Inner inner;
    i8 small;
    u16 medium;
    const int* table;
    int count;

    static constexpr int SCALE = 2;
    __device__ int last() const {
        if (count == 0) { return 0; }
        return SCALE * table[count - 1];
    }
};
