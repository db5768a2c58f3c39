// Values as integer keys of the same order, as gputree/backends/keys.py makes them.
#pragma once
#include "types.h"

constexpr i64 INFINITY_KEY = 0x7ffll << 52;
constexpr i64 MISSING_KEY = 0x7ff8ll << 48;
// The range of no values at all.
constexpr i64 EMPTY_LOW = MISSING_KEY;
constexpr i64 EMPTY_HIGH = -MISSING_KEY;

PORTABLE i64 signed_key(i64 magnitude, bool negative) {
    return magnitude > INFINITY_KEY ? MISSING_KEY : negative ? -magnitude : magnitude;
}

PORTABLE i64 key_of(double value) {
    i64 bits = bits_of(value);
    return signed_key(bits & 0x7fffffffffffffffll, bits < 0);
}

// From the bits, because CuPy compiles with -ftz=true and a cast would flush subnormals to zero.
PORTABLE i64 key_of_float_bits(u32 bits) {
    u32 magnitude = bits & 0x7fffffffu;
    i64 wide = (i64)magnitude << 29;
    if (magnitude >= 0x7f800000u) wide |= INFINITY_KEY;
    else if (magnitude >= 0x00800000u) wide += (i64)(1023 - 127) << 52;
    else wide = bits_of(magnitude * 0x1p-149);
    return signed_key(wide, bits >> 31);
}

PORTABLE double value_of(i64 key) { return key < 0 ? -double_of(-key) : double_of(key); }

// The user's array, where it lies.
struct Matrix {
    const void* data;
    i64 row_stride;  // in bytes
    i64 column_stride;
    int type;  // a place in TYPES of gputree/backends/cuda/structs.py

    PORTABLE i64 key(i64 row, int feature) const {
        const char* cell = (const char*)data + row * row_stride + feature * column_stride;
        if (type == 0) return key_of_float_bits(*(const u32*)cell);
        double value;
        switch (type) {
            case 1: value = *(const double*)cell; break;
            case 2: value = *(const u8*)cell; break;
            case 3: value = *(const i8*)cell; break;
            case 4: value = *(const u16*)cell; break;
            case 5: value = *(const short*)cell; break;
            case 6: value = *(const u32*)cell; break;
            case 7: value = *(const int*)cell; break;
            case 8: value = (double)*(const u64*)cell; break;
            default: value = (double)*(const i64*)cell;
        }
        return key_of(value);
    }
};

// The binned rows: one byte a cell, and each feature's edges. Rows are padded to a multiple of 16 bytes.
struct Codes {
    u8* data;
    i64 row_stride;
    const i64* edges;
    const i64* offsets;  // [features + 1]: where each feature's bins begin
    int n_features;

    PORTABLE u8& at(i64 row, int feature) const { return data[row * row_stride + feature]; }
    PORTABLE i64 edge(i64 row, int feature) const { return edges[offsets[feature] + at(row, feature)]; }
};
