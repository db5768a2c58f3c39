#include "sort.h"

#include <algorithm>
#include <cmath>

#include "../core/keys.h"

// Up to so many items are left to an insertion sort.
constexpr int FEW_ITEMS = 16;
constexpr int MANY_ITEMS = 1 << 20;
// Their counts stay in the processor's cache.
constexpr int MOST_BUCKETS = 1 << 15;

const Item* Sorter::sort(const double* values, int count) {
    Item* items = room(count);
    int n_present = 0;
    for (int i = 0; i < count; ++i) items[n_present] = {values[i], i}, n_present += values[i] == values[i];
    for (int i = 0, place = n_present; place < count; ++i)
        if (values[i] != values[i]) items[place++] = {values[i], i};
    sort(n_present);
    return items;
}

void Sorter::sort(int count) {
    if (count > FEW_ITEMS) distribute({0, count}, true);
    while (!large_.empty()) {
        Bucket bucket = large_.back();
        large_.pop_back();
        distribute(bucket, false);
        if (count > MANY_ITEMS) pause_();
    }
    Item* items = items_.data();
    for (int i = 1; i < count; ++i) {
        if (!(items[i].value < items[i - 1].value)) continue;
        Item item = items[i];
        int place = i;
        do items[place] = items[place - 1];
        while (--place && item.value < items[place - 1].value);
        items[place] = item;
    }
}

// Equal steps of value suit most data. Equal steps of key narrow any range, by a known number of bits a pass.
void Sorter::distribute(Bucket bucket, bool by_value) {
    const Item* items = items_.data() + bucket.first;
    auto by_size = [](const Item& a, const Item& b) { return a.value < b.value; };
    if (std::is_sorted(items, items + bucket.count, by_size)) return;  // as one value repeated is
    // From both ends, so that two comparisons run at once.
    double low = items[0].value, high = low, other_low = low, other_high = low;
    for (const Item *a = items, *b = items + bucket.count - 1; a <= b; ++a, --b) {
        low = lesser(a->value, low), high = greater(a->value, high);
        other_low = lesser(b->value, other_low), other_high = greater(b->value, other_high);
    }
    low = lesser(low, other_low), high = greater(high, other_high);
    int n_buckets = (int)std::min<i64>(2ll * bucket.count, MOST_BUCKETS);
    double scale = (n_buckets - 1) / (high - low);
    if (by_value && scale > 0.0 && std::isfinite(scale))
        return scatter(bucket, n_buckets, [=](double value) { return (int)((value - low) * scale); });
    u64 least = key_of(low), width = key_of(high) - least;
    int shift = 0;
    while (width >> shift >= (u64)n_buckets) ++shift;
    scatter(bucket, (int)(width >> shift) + 1, [=](double value) { return (int)((key_of(value) - least) >> shift); });
}

template <class BucketOf>
void Sorter::scatter(Bucket bucket, int n_buckets, BucketOf bucket_of) {
    Item *items = items_.data() + bucket.first, *spare = spare_.room(bucket.count);
    int* counts = counts_.room(n_buckets);
    std::fill_n(counts, n_buckets, 0);
    auto for_items = [&](auto body) {
        for (i64 first = 0; first < bucket.count; first += MANY_ITEMS) {
            if (first) pause_();
            for (i64 i = first, end = std::min<i64>(first + MANY_ITEMS, bucket.count); i < end; ++i) body(i);
        }
    };
    for_items([&](i64 i) { spare[i] = items[i], ++counts[bucket_of(items[i].value)]; });
    for (int own = 0, start = 0; own < n_buckets; ++own) {
        int count = counts[own];
        if (count > FEW_ITEMS) large_.push_back({bucket.first + start, count});
        counts[own] = start, start += count;
    }
    for_items([&](i64 i) { items[counts[bucket_of(spare[i].value)]++] = spare[i]; });
}
