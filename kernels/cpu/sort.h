// A stable sort of values by distribution into buckets, which takes a few passes however many there are.
#pragma once
#include <functional>
#include <vector>

#include "memory.h"

struct Item {
    double value;
    int position;
};

class Sorter {
   public:
    // A long sort calls `pause` between its passes, which may throw.
    Sorter(Budget& memory, std::function<void()> pause)
        : items_(memory), spare_(memory), counts_(memory), pause_(std::move(pause)) {}

    // Room for so many items, to be filled and then sorted.
    Item* room(int count) { return items_.room(count); }

    // Sorts the first items in the room, of which none is NaN.
    void sort(int count);

    // Each value with its place among them, in rising order, with NaN last.
    const Item* sort(const double* values, int count);

    void release() { items_.release(), spare_.release(), counts_.release(); }

   private:
    struct Bucket {
        int first;
        int count;
    };

    void distribute(Bucket bucket, bool by_value);
    template <class BucketOf>
    void scatter(Bucket bucket, int n_buckets, BucketOf bucket_of);

    Buffer<Item> items_, spare_;
    Buffer<int> counts_;
    std::vector<Bucket> large_;
    std::function<void()> pause_;
};
