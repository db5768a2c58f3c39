// The Python module gputree.backends.cpu._native. Only this file includes pybind11.
#include <pybind11/pybind11.h>

// setup.py defines it, in a file of its own so that an edit elsewhere does not recompile this one.
extern const char SOURCE_DIGEST[];

PYBIND11_MODULE(_native, module) { module.attr("SOURCE_DIGEST") = static_cast<const char*>(SOURCE_DIGEST); }
