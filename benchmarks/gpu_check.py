"""All that needs a real GPU, in eight minutes. A stage that fails does not stop the others."""

import math
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.agreement import VARIANTS, compare
from benchmarks.builders import BUILDERS
from benchmarks.cuda_targets import cuda_targets, reference_problem
from benchmarks.errors import Failed, NotRun
from benchmarks.kernel_profile import profile_fit
from benchmarks.runner import Runner, attempt
from benchmarks.study import run_study

ROOT = Path(__file__).resolve().parents[1]
SANITIZER_ROWS = 3000


def run_stages(runner: Runner, rows: int, emulated: bool) -> Iterator[tuple[str, list[dict]]]:
    """Yield each stage's section name and results. Time that a stage leaves goes to the next."""
    gpu_builders = [name for name, builder in BUILDERS.items() if builder.gpu]
    agreement_rows = rows // 11
    sanitizer_rows = min(agreement_rows, SANITIZER_ROWS)
    stages = (
        ("agreement", 110, partial(_agreement, runner, agreement_rows)),
        ("targets", 130, lambda: [target.check(runner) for target in cuda_targets(rows)]),
        ("profile", 20, partial(_profiles, runner, rows)),
        ("commands", 30, partial(_sanitize, runner, "memcheck", sanitizer_rows)),
        ("commands", 30, partial(_sanitize, runner, "racecheck", sanitizer_rows)),
        ("commands", 110, partial(_test, runner)),
        ("study", 30, partial(run_study, runner, [reference_problem(rows)], gpu_builders)),
    )
    # The budgets are sized for a real GPU.
    runner.deadline = math.inf if emulated else time.monotonic()
    for section, seconds, run in stages:
        runner.deadline += seconds
        yield section, run()


def _agreement(runner: Runner, rows: int) -> list[dict]:
    def check(variant):
        return runner.call(compare, variant, runner.folder(variant.dataset(rows)))

    return [{"name": variant.name, **attempt(partial(check, variant))} for variant in VARIANTS]


def _profiles(runner: Runner, rows: int) -> list[dict]:
    def profile(max_depth):
        return runner.call(profile_fit, runner.folder(reference_problem(rows).dataset), max_depth)

    depths = {"depth 12": 12, "full depth": None}
    return [{"name": name, **attempt(partial(profile, depth))} for name, depth in depths.items()]


def _sanitize(runner: Runner, tool: str, rows: int) -> list[dict]:
    # CuPy raises on a failed API call, and also probes with calls that may fail.
    command = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no"]
    command += [sys.executable, "-m", "benchmarks.agreement", str(rows)]
    return [{"name": f"small fits under {tool}", **attempt(partial(run_command, command, runner.deadline))}]


def _test(runner: Runner) -> list[dict]:
    command = [sys.executable, "-m", "pytest", "-p", "benchmarks.optional_imports"]
    command += ["-m", "cuda and not slow", "-rfEs", "--tb=short"]
    return [{"name": "tests on the device", **attempt(partial(run_command, command, runner.deadline))}]


def run_command(command: list[str], deadline: float) -> dict:
    """Run it with its output shown, and end it and its children at the deadline."""
    if shutil.which(command[0]) is None:
        raise NotRun(f"{command[0]} is not on the PATH")
    process = subprocess.Popen(command, cwd=ROOT, stdout=sys.stderr, process_group=0)
    try:
        status = process.wait(max(deadline - time.monotonic(), 0))
    except subprocess.TimeoutExpired:
        raise Failed("out of time") from None
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    if status:
        raise Failed(f"exit status {status}")
    return {}
