// Each set's rising codes: the categories that go the other way than missing values.
#pragma once
#include "../core/types.h"

struct CategorySets {
    const i64* offsets;
    const int* codes;

    __device__ bool has(i64 set, int code) const {
        i64 first = offsets[set], end = offsets[set + 1];
        while (first < end) {
            i64 middle = first + (end - first) / 2;
            if (codes[middle] == code) return true;
            if (codes[middle] < code) first = middle + 1;
            else end = middle;
        }
        return false;
    }
};
