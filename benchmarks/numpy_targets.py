"""The NumPy backend's targets, most of them ratios to a peer in the same run."""

import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.builders import BUILDERS, CORES
from benchmarks.case import Case
from benchmarks.files import real_sets
from benchmarks.generated import Generated, Iris
from benchmarks.meters import median_time, timed
from benchmarks.rows import read
from benchmarks.runner import Runner
from benchmarks.target import Figure, Target, at_least, at_most, figure_of, quotient, ratio_of
from benchmarks.units import readable

BUILDER = "gputree-numpy"
LARGE_REAL_SETS = ("covertype", "covertype-2v4", "shuttle", "kdd", "diamonds", "flights")


def numpy_targets(rows: int, data: Path) -> list[Target]:
    ours = partial(Case, BUILDER)
    reference = Generated("reference", rows)
    usual, tenfold = ours(reference), ours(Generated("reference", 10 * rows))
    wave = Generated("wave", rows, features=1)
    real = real_sets(data)
    return [
        _faster("depth-12", "depth 12", usual, 8),
        _faster("lightgbm", "depth 12", usual, 1, peer="lightgbm"),
        _faster("full-depth", "full depth", ours(reference, None), 7),
        *(
            _faster(f"real-{name}", f"{name}, full depth", ours(real[name], None), 1)
            for name in LARGE_REAL_SETS
        ),
        _faster("noise", "pure noise, depth 12", ours(Generated("noise", rows)), 1),
        _faster(
            "noise-full",
            "pure noise, 1/20 of the rows, full depth",
            ours(Generated("noise", rows // 20), None),
            1,
        ),
        _faster("one-feature", "one feature, depth 12", ours(wave), 1),
        _faster("one-feature-full", "one feature, full depth", ours(wave, None), 1),
        _faster("regression", "regression, depth 12", ours(Generated("regression", rows)), 8),
        _faster("weights", "weights, depth 12", ours(Generated("weighted", rows)), 8),
        _predicts("predict", "depth 12", usual),
        _predicts("predict-full", "full depth", ours(reference, None)),
        Target("iris", "Iris: fit time", at_most(0.01, "seconds"), figure_of(ours(Iris(), None))),
        Target(
            "memory", "depth 12: memory beyond the input / the input", at_most(2), partial(_memory, usual)
        ),
        Target("tenfold-time", "10 x the rows: growth in time", at_most(12), ratio_of(tenfold, usual)),
        Target(
            "tenfold-memory",
            "10 x the rows: growth in memory",
            at_most(12),
            ratio_of(tenfold, usual, "host_bytes"),
        ),
        Target(
            "pruning",
            "full tree: time to prune / to grow",
            at_most(1),
            lambda runner: runner.call(_prune_against_grow, runner.folder(reference)),
        ),
        Target(
            "parquet",
            "`gputree fit` on Parquet, less start-up / the fit alone",
            at_most(1.3),
            partial(_command_against_fit, usual),
        ),
    ]


def _faster(name: str, what: str, case: Case, times: float, peer: str = "scikit-learn") -> Target:
    return Target(
        name, f"{what}: {peer}'s time / ours", at_least(times), ratio_of(replace(case, builder=peer), case)
    )


def _predicts(name: str, what: str, case: Case) -> Target:
    measure = ratio_of(case, replace(case, builder="scikit-learn"), "predict_seconds")
    return Target(name, f"predict, {what}: our time / scikit-learn's", at_most(2), measure)


def _memory(case: Case, runner: Runner) -> Figure:
    result = runner.measure(case)
    return quotient(result["host_bytes"], result["input_bytes"], "bytes")


def _prune_against_grow(folder: Path) -> Figure:
    rows = read(folder)
    model = BUILDERS[BUILDER].new_tree(rows.classes, None).model
    growing = timed(partial(model.fit, rows.X, rows.y))
    # From a light pruning to one that leaves a few nodes; the slowest counts.
    pruning = max(timed(partial(model.prune, errors / len(rows.X))) for errors in (0.5, 5, 5000))
    value, detail = quotient(pruning, growing)
    return Figure(value, f"{detail}, {model.tree_.node_count:,} nodes")


def _command_against_fit(case: Case, runner: Runner) -> Figure:
    fit = runner.measure(case)["fit_seconds"]
    command, start_up = runner.call(
        _time_command, runner.folder(case.dataset), case.max_depth, runner.repeats
    )
    value, detail = quotient(command - start_up, fit)
    return Figure(value, f"{detail}, start-up {readable(start_up, 'seconds')}")


def _time_command(folder: Path, max_depth: int, repeats: int) -> tuple[float, float]:
    """The whole command's time on all rows, and on eight of them, which is its start-up."""
    rows = read(folder)
    table = pd.DataFrame(rows.X).add_prefix("x").assign(label=rows.y)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "rows.parquet")
        command = [sys.executable, "-m", "gputree", "fit", path, "--target", "label"]
        command += ["--out", Path(scratch, "model"), "--max-depth", str(max_depth)]
        command += ["--backend", "numpy", "--n-jobs", str(CORES)]

        def time_on(part: pd.DataFrame) -> float:
            part.to_parquet(path)
            run = partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)
            return median_time(run, repeats, budget=15)

        return time_on(table), time_on(table.head(8))
