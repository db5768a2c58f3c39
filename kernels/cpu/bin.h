// Binning: edges from a sample, and one byte a cell.
#pragma once
#include "fit.h"

// Edges that suit these rows. Only the exact splitter may use them, since no choice of them changes its tree.
Bins choose_bins(Fit& fit, const int* rows, i64 n_rows);

// Codes these rows of X by the fit's bins, or if `order` is null, its first rows.
void encode(Fit& fit, const int* order, i64 n_rows, BinnedRows& binned);
