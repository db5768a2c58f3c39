// What each row adds to the sums. gputree/backends/sums.py describes the slots and the fixed point.
#pragma once
#include "types.cuh"

// COUNTING is classification without weights, where 32 bits hold every sum.
#if COUNTING
typedef u32 Sum;
#else
typedef u64 Sum;
#endif

struct Layout {
    int n_outputs;
    int n_masses;
    int n_first_classes;  // the classes of the first output, whose masses add up to the weight
    int n_slots;
    bool regression;
    bool deviance;
    bool weighted;
    bool whole;

    __device__ bool is_regression() const { return !COUNTING && regression; }
    __device__ bool is_weighted() const { return !COUNTING && weighted; }
};

// Each node's fixed point. Null when counting.
struct Units {
    const int* weight_shift;
    const int* shift;
    const double* reach;
    const double* centre;  // [nodes, outputs]
    const double* offset;
    const double* top;
    const double* mean;
};

// Integers are held as doubles, which is exact up to 2^53.
struct Statistics {
    const int* labels;  // [rows, outputs]; one of this and the next is null
    const double* targets;
    const double* weights;
    const int* first_mass;      // of each output
    const int* output_of_mass;
    Units units;
    Layout layout;

    __device__ int class_slot(i64 row, int output) const {
        return labels[row * layout.n_outputs + output] + (output ? first_mass[output] : 0);
    }

    __device__ double true_weight(i64 row, int node) const {
        if (!layout.is_weighted()) return 1.0;
        return layout.whole ? weights[row] : ldexp(weights[row], units.weight_shift[node]);
    }

    __device__ double weight(i64 row, int node) const {
        return layout.is_weighted() ? fmax(rint(true_weight(row, node)), 1.0) : 1.0;
    }

    __device__ double scaled(i64 row, int node, int output) const {
        double centre = units.centre[(i64)node * layout.n_outputs + output];
        return ldexp(targets[row * layout.n_outputs + output] - centre, units.shift[node]);
    }

    // Poisson forbids a child of sum zero, so a positive target must not round to nothing.
    __device__ double least(i64 row, int node, int output) const {
        return layout.deviance && targets[row * layout.n_outputs + output] > 0.0 &&
               units.offset[(i64)node * layout.n_outputs + output] == 0.0;
    }

    // Whole weights multiply a rounded value, so that they act exactly as repeated rows.
    __device__ double weigh(double value, double weight, double least) const {
        return layout.whole ? fmax(rint(value), least) * weight : fmax(rint(weight * value), least);
    }

    __device__ double mass(i64 row, int node, int slot) const {
        if (layout.is_regression()) return weigh(scaled(row, node, slot), weight(row, node), least(row, node, slot));
        return class_slot(row, output_of_mass[slot]) == slot ? weight(row, node) : 0.0;
    }

    // Calls add(slot, amount) for each of the row's increments to a histogram bin.
    template <class Add>
    __device__ void for_each_increment(i64 row, int node, Add add) const {
        if (COUNTING) {
            for (int output = 0; output < layout.n_outputs; ++output) add(class_slot(row, output), (Sum)1);
            return;
        }
        double row_weight = weight(row, node);
        for (int output = 0; output < layout.n_outputs; ++output) {
            if (layout.regression) {
                double row_mass = weigh(scaled(row, node, output), row_weight, least(row, node, output));
                double excess = ceil(row_mass - row_weight * units.mean[(i64)node * layout.n_outputs + output]);
                add(output, (Sum)row_mass);
                if (excess > 0.0) add(layout.n_masses + output, (Sum)excess);
            } else {
                add(class_slot(row, output), (Sum)row_weight);
            }
        }
        if (layout.regression && layout.weighted) add(layout.n_slots - 2, (Sum)row_weight);
        add(layout.n_slots - 1, (Sum)1);
    }
};
