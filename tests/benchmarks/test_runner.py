import os
import sys
import time

import numpy as np
import pytest

from benchmarks import meters
from benchmarks.errors import Failed, NotRun
from benchmarks.gpu_check import run_command
from benchmarks.target import Figure, Target, at_least, at_most
from benchmarks.units import readable


def test_each_call_has_a_process_of_its_own(runner):
    assert len({os.getpid(), runner.call(os.getpid), runner.call(os.getpid)}) == 3


def test_an_error_or_a_death_is_reported_with_its_cause(runner):
    with pytest.raises(Failed, match="ValueError: invalid literal"):
        runner.call(int, "seven")
    with pytest.raises(Failed, match="status 3"):
        runner.call(os._exit, 3)


def test_work_past_the_deadline_is_ended(runner):
    runner.deadline = time.monotonic() + 0.1
    with pytest.raises(Failed, match="out of time"):
        runner.call(time.sleep, 3600)
    with pytest.raises(Failed, match="out of time"):
        run_command([sys.executable, "-c", "import time; time.sleep(3600)"], runner.deadline)


def test_a_command_that_fails_or_is_absent_says_so():
    with pytest.raises(Failed, match="exit status 4"):
        run_command([sys.executable, "-c", "raise SystemExit(4)"], time.monotonic() + 60)
    with pytest.raises(NotRun, match="no-such-program"):
        run_command(["no-such-program"], time.monotonic() + 60)


def test_host_peak_counts_memory_freed_inside_and_none_from_before():
    np.ones(120_000_000, np.uint8)
    with meters.HostPeak() as peak:
        np.ones(60_000_000, np.uint8)
    assert peak.bytes == pytest.approx(60e6, rel=0.1)


@pytest.mark.parametrize(
    ("seconds", "gpu", "repeats"), [(1, False, 5), (3, False, 2), (60, False, 0), (3, True, 3), (60, True, 1)]
)
def test_slow_fits_run_once_unless_the_first_compiled_kernels(monkeypatch, seconds, gpu, repeats):
    monkeypatch.setattr(meters, "timed", lambda *_: seconds)
    assert meters.warm_times(None, seconds, 5, 10, gpu) == [seconds] * repeats


@pytest.mark.parametrize(
    ("bound", "met"), [(at_least(2), True), (at_least(4), False), (at_most(4), True), (at_most(2), False)]
)
def test_target_is_judged_on_the_right_side_of_its_bound(runner, bound, met):
    assert Target("name", "what", bound, lambda _: Figure(3)).check(runner)["met"] is met


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (0.04321, "seconds", "43.2 ms"),
        (61.55, "seconds", "61.5 s"),
        (112e6, "bytes", "112 MB"),
        (12345, "ratio", "12,300 x"),
    ],
)
def test_figures_have_three_digits_and_a_unit(value, unit, text):
    assert readable(value, unit) == text
