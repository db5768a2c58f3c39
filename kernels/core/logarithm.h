// The operations of gputree/criteria/divergence.py in the same order, for the same bits.
#pragma once
#include "types.h"

constexpr double LN2 = 0.6931471805599453;

// z^3/3 + z^5/5 + ..., to full precision for |z| < 0.18.
PORTABLE double atanh_tail(double z) {
    double square = z * z, series = 1.0 / 23.0;
    UNROLL
    for (int odd = 21; odd > 1; odd -= 2) series = series * square + 1.0 / odd;
    return series * square * z;
}

// For x > 0. At zero it is finite, so that 0 * log(0) is 0.
PORTABLE double portable_log(double x) {
    int exponent;
    double mantissa = frexp(x, &exponent);
    if (mantissa < 0.7071067811865476) mantissa *= 2.0, exponent -= 1;
    double z = (mantissa - 1.0) / (mantissa + 1.0);
    return exponent * LN2 + 2.0 * (z + atanh_tail(z));
}

// u log(u / v) - u + v for v > 0, given u - v free of cancellation.
PORTABLE double divergence(double u, double v, double difference) {
    double z = difference / (u + v);
    if (fabs(z) < 0.1) return difference * z + 2.0 * u * atanh_tail(z);
    return u * portable_log(u / v) - difference;
}
