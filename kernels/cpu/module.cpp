// The Python module gputree.backends.cpu._native. Only this file includes pybind11.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <string>

#include "predict.h"

namespace py = pybind11;

// setup.py defines it, in a file of its own so that an edit elsewhere does not recompile this one.
extern const char SOURCE_DIGEST[];

namespace {

constexpr int ALIGNED = 0x0100;  // NumPy's NPY_ARRAY_ALIGNED
// An array that is not laid out as C++ expects is copied.
template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast | ALIGNED>;

Matrix matrix_of(const py::array& X) {
    py::dtype dtype = X.dtype();
    std::string name{dtype.kind() == 'b' ? 'u' : dtype.kind(), (char)('0' + std::min<i64>(dtype.itemsize(), 9))};
    size_t place = std::string("f4f8u1i1u2i2u4i4u8i8").find(name);
    if (X.ndim() != 2 || !X.shape(1) || place == std::string::npos || !dtype.attr("isnative").cast<bool>())
        throw py::type_error("X must be a matrix of booleans, integers, float32 or float64, in native byte order.");
    return {X.data(), X.strides(0), X.strides(1), (int)place / 2};
}

// For a `Pool` whose thread 0 has released the GIL.
void poll_signals() {
    py::gil_scoped_acquire gil;
    if (PyErr_CheckSignals()) throw py::error_already_set();
}

// One of a tree's arrays, with `length` entries if that is given.
template <class T>
Array<T> tree_array(py::handle tree, const char* name, i64 length = -1) {
    Array<T> array = Array<T>::ensure(tree.attr(name));
    if (!array || array.ndim() != 1 || (length >= 0 && array.size() != length))
        throw py::value_error(std::string("The tree is malformed: ") + name + " has the wrong shape or type.");
    return array;
}

py::array_t<i64> predict(py::handle tree, const py::array& X, int n_threads, i64 max_bytes) {
    auto left = tree_array<i64>(tree, "children_left");
    i64 n_nodes = left.size();
    if (!n_nodes) throw py::value_error("The tree is malformed: it has no nodes.");
    auto right = tree_array<i64>(tree, "children_right", n_nodes), feature = tree_array<i64>(tree, "feature", n_nodes);
    auto threshold = tree_array<double>(tree, "threshold", n_nodes);
    auto missing_left = tree_array<u8>(tree, "missing_go_to_left", n_nodes);
    auto sets = tree_array<i64>(tree, "category_set", n_nodes), offsets = tree_array<i64>(tree, "category_offsets");
    auto codes = tree_array<int>(tree, "category_codes");
    TreeArrays arrays{n_nodes,          offsets.size() - 1,  codes.size(), left.data(),    right.data(), feature.data(),
                      threshold.data(), missing_left.data(), sets.data(),  offsets.data(), codes.data()};
    Matrix matrix = matrix_of(X);
    i64 n_rows = X.shape(0), n_features = X.shape(1);
    py::array_t<i64> leaves(n_rows);
    i64* out = leaves.mutable_data();
    {
        py::gil_scoped_release no_gil;
        Pool pool(n_threads, poll_signals);
        find_leaves(arrays, matrix, n_rows, n_features, max_bytes, pool, out);
    }
    return leaves;
}

}  // namespace

PYBIND11_MODULE(_native, module) {
    module.attr("SOURCE_DIGEST") = static_cast<const char*>(SOURCE_DIGEST);
    module.def("find_leaves", predict);
}
