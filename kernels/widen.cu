// float32 to float64 with subnormals kept, which CuPy's own cast flushes to zero.
#include "keys.cuh"
#include "warp.cuh"

// One thread a cell. `wide` is in C order.
extern "C" __global__ void widen(Matrix narrow, i64 n_cells, int n_columns, double* wide) {
    i64 cell = thread_number();
    if (cell >= n_cells) return;
    i64 key = narrow.key(cell / n_columns, (int)(cell % n_columns));
    wide[cell] = key < 0 ? -__longlong_as_double(-key) : __longlong_as_double(key);
}
