"""`python -m benchmarks`: its suites and options."""

import argparse
import os
import shlex
import shutil
import sys
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarks.builders import BUILDERS
from benchmarks.files import TableFile
from benchmarks.gpu_check import run_stages
from benchmarks.machine import file_label
from benchmarks.numpy_targets import numpy_targets
from benchmarks.report import failures, new_report, write_report
from benchmarks.runner import Runner
from benchmarks.scale_targets import scale_targets
from benchmarks.study import Problem, problems, run_study
from gputree.backends import gpu_status

RESULTS = Path("benchmarks/results")
SCRATCH = Path("build/benchmarks")
CPU_ROWS = 1_000_000
GPU_ROWS = 11_000_000
LEAST_ROWS = 1000


def main(arguments: list[str]) -> int:
    """Run a suite and print its report. The status is 1 if a case failed; a missed target is no failure."""
    options = _parser().parse_args(arguments)
    report = new_report(options.title, shlex.join(["python", "-m", "benchmarks", *arguments]), options.rows)
    # Only a whole run at its full size replaces the project's figures.
    partial_run = options.rows != options.full_rows or options.only or options.builders
    folder = options.out or (SCRATCH if partial_run or report["machine"]["emulated"] else RESULTS)
    stem = folder / f"{options.suite}-{file_label(report['machine'])}"
    options.run(options, Runner(options.cache, options.repeats), report, stem)
    print(write_report(report, stem))
    print(f"Written to {stem}.md", file=sys.stderr)
    return 1 if failures(report) else 0


def _study(options, runner: Runner, report: dict, stem: Path) -> None:
    chosen = _select(problems(options.rows, options.data), options.only)
    report["study"] = run_study(runner, chosen, options.builders or list(BUILDERS))


def _file(options, runner: Runner, report: dict, stem: Path) -> None:
    if not options.path.is_file():
        sys.exit(f"{options.path} is not a file.")
    table = TableFile(
        options.path, options.target, options.regression, options.separator, tuple(options.drop)
    )
    problem = Problem(options.path.name, table, options.max_depth, headline=True)
    report["study"] = run_study(runner, [problem], options.builders or list(BUILDERS))


def _targets(options, runner: Runner, report: dict, stem: Path) -> None:
    targets = _select(
        [*numpy_targets(options.rows, options.data), *scale_targets(options.rows)], options.only
    )
    _note_size(options, report)
    report["targets"] = [target.check(runner) for target in targets]
    report["measurements"] = runner.measurements()


def _gpu_check(options, runner: Runner, report: dict, stem: Path) -> None:
    if not gpu_status().usable:
        sys.exit(gpu_status().description)
    _note_size(options, report)
    logs = Path(f"{stem}-logs")
    shutil.rmtree(logs, ignore_errors=True)  # of the report that this one replaces
    logs.mkdir(parents=True)
    report["notes"].append(f"Output and tracebacks are in [{logs.name}/]({logs.name}/).")
    copy = Path(os.environ["OUT"], stem.name) if os.environ.get("OUT") else None
    for section, result in run_stages(runner, options.rows, report["machine"]["emulated"], logs.resolve()):
        report.setdefault(section, []).append(result)
        report["measurements"] = runner.measurements()
        # After every case, so that a run that is cut short leaves what it had.
        write_report(report, stem)
        if copy and copy.resolve() != stem.resolve():
            write_report(report, copy)
            shutil.copytree(logs, copy.with_name(logs.name), dirs_exist_ok=True)


def _note_size(options, report: dict) -> None:
    if options.rows != options.full_rows:
        report["notes"].append(
            f"The targets are set for {options.full_rows:,} rows: these verdicts do not count."
        )


def _select(cases: list, patterns: list[str] | None) -> list:
    names = [case.name for case in cases]
    for pattern in patterns or ():
        if not any(fnmatchcase(name, pattern) for name in names):
            sys.exit(f"No case is called {pattern!r}. There are: {', '.join(names)}.")
    return [case for case in cases if any(fnmatchcase(case.name, pattern) for pattern in patterns or ["*"])]


def _row_count(text: str) -> int:
    if int(text) < LEAST_ROWS:
        raise argparse.ArgumentTypeError(f"at least {LEAST_ROWS:,} rows are needed")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="See docs/performance.md.")
    suites = parser.add_subparsers(dest="suite", required=True)

    def suite(name, run, title, rows=None):
        sub = suites.add_parser(name, help=title, description=title)
        sub.set_defaults(run=run, title=title, rows=rows, full_rows=rows, only=None, builders=None)
        if rows:
            sub.add_argument("--rows", type=_row_count, help=f"rows of the reference set ({rows:,})")
        sub.add_argument("--repeats", type=int, default=5, help="most warm timings a case (%(default)s)")
        sub.add_argument("--out", type=Path, help=f"folder for the report ({RESULTS}; {SCRATCH} for a part)")
        sub.add_argument(
            "--cache", type=Path, default=SCRATCH / "data", help="folder for made data (%(default)s)"
        )
        return sub

    study = suite("study", _study, "Comparison study", CPU_ROWS)
    targets = suite("targets", _targets, "Targets of the NumPy backend", CPU_ROWS)
    suite("gpu-check", _gpu_check, "Checks and targets of the CUDA backend", GPU_ROWS)
    file = suite("file", _file, "Comparison on one file")
    for sub in (study, targets):
        sub.add_argument("--only", nargs="+", metavar="NAME", help="cases to run; * is a wildcard")
        sub.add_argument(
            "--data", type=Path, default="../shared/data", help="folder of real sets (%(default)s)"
        )
    for sub in (study, file):
        sub.add_argument("--builders", nargs="+", choices=BUILDERS, metavar="NAME", help=", ".join(BUILDERS))
    file.set_defaults(out=SCRATCH)
    file.add_argument("path", type=Path, help="Parquet, or CSV with a header")
    file.add_argument("--target", required=True, help="the column to predict")
    file.add_argument("--regression", action="store_true", help="the target is a quantity, not a class")
    file.add_argument("--max-depth", type=int, help="no limit by default")
    file.add_argument("--separator", default=",", help="between the cells of a CSV file (%(default)s)")
    file.add_argument("--drop", nargs="+", default=[], metavar="COLUMN", help="columns to leave out")
    return parser
