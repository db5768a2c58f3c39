"""The CUDA backend's targets, which are set for an H100 and 11 million reference rows."""

import math
from dataclasses import replace
from functools import partial

from benchmarks.case import Case
from benchmarks.generated import Generated
from benchmarks.runner import Runner
from benchmarks.study import Problem
from benchmarks.target import Figure, Target, at_least, at_most, figure_of, quotient, ratio_of
from benchmarks.units import readable

ROW_BYTES = 24
SCRATCH_BYTES = 1e9


def reference_problem(rows: int) -> Problem:
    return Problem("reference", Generated("reference", rows), headline=True)


def cuda_targets(rows: int) -> list[Target]:
    from_host = reference_problem(rows).case("gputree-cuda")
    usual = Case("gputree-cuda", from_host.dataset, on_device=True)
    full = replace(usual, max_depth=None)
    hist, xgboost = replace(usual, builder="gputree-cuda-hist"), replace(from_host, builder="xgboost-gpu")
    scratch = f"device memory beyond the input, the codes and {ROW_BYTES} bytes a row"
    return [
        Target("depth-12", "depth 12, data on the device", at_most(0.05, "seconds"), figure_of(usual)),
        Target("exactness", 'depth 12: "best" / "hist"', at_most(2), ratio_of(usual, hist)),
        Target("from-host", "depth 12, from host memory", at_most(0.35, "seconds"), figure_of(from_host)),
        Target(
            "xgboost", "depth 12, from host memory: XGBoost / ours", at_least(2), ratio_of(xgboost, from_host)
        ),
        Target("full-depth", "full depth, data on the device", at_most(1.5, "seconds"), figure_of(full)),
        Target(
            "predict",
            "predict, depth 12, on the device",
            at_most(0.005, "seconds"),
            figure_of(usual, "predict_seconds"),
        ),
        Target("memory", f"depth 12: {scratch}", at_most(SCRATCH_BYTES, "bytes"), partial(_scratch, usual)),
        Target(
            "memory-full", f"full depth: {scratch}", at_most(SCRATCH_BYTES, "bytes"), partial(_scratch, full)
        ),
        Target(
            "scikit-learn", "full depth: scikit-learn / ours", at_least(1000), partial(_extrapolated, full)
        ),
    ]


def _scratch(case: Case, runner: Runner) -> Figure:
    result = runner.measure(case)
    code_bytes = 16 * math.ceil(result["features"] / 16)  # rows are padded for 16-byte loads
    beyond = result["device_bytes"] - result["rows"] * (code_bytes + ROW_BYTES)
    return Figure(max(beyond, 0), f"{readable(result['device_bytes'], 'bytes')} in all")


def _extrapolated(case: Case, runner: Runner) -> Figure:
    """scikit-learn would take half an hour. Its time grows faster than n log n, so this favours it."""
    ours = runner.measure(case)
    rows, sample = ours["rows"], ours["rows"] // 50
    theirs = runner.measure(Case("scikit-learn", Generated("reference", sample), None, repeat_seconds=0))
    growth = rows * math.log(rows) / (sample * math.log(sample))
    value, detail = quotient(theirs["fit_seconds"] * growth, ours["fit_seconds"])
    return Figure(value, f"{detail}; scikit-learn's time is extrapolated by n log n from {sample:,} rows")
