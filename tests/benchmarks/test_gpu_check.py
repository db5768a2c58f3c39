"""`make gpu-check` rehearsed in the emulator, so that time on a real GPU is not lost to a slip."""

import json
import os
import subprocess
import sysconfig
import time
import venv
from dataclasses import replace
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

from benchmarks.agreement import VARIANTS, differences
from benchmarks.gpu_check import ROOT
from benchmarks.meters import device_peak
from gputree import DecisionTreeClassifier
from tests.tools import require_emulator

# It runs the command under memcheck, and reports an error under any other tool.
SANITIZER = """#!/bin/sh
[ "$1 $2" = "--tool=memcheck --error-exitcode=1" ] || exit 1
shift 3
exec "$@"
"""


def with_requirements(names):
    for name in names:
        found = distribution(name)
        yield found
        needs = map(Requirement, found.requires or ())
        yield from with_requirements(
            r.name for r in needs if not r.marker or r.marker.evaluate({"extra": ""})
        )


def bare_environment(folder):
    """A Python that has only what gpu-check may count on, with gputree not installed."""
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    for found in with_requirements(["scikit-learn", "narwhals", "pandas", "pyarrow", "pytest", "hypothesis"]):
        for top in {file.parts[0] for file in found.files} - {"..", "__pycache__", *os.listdir(site)}:
            (site / top).symlink_to(found.locate_file(top))
    return folder / "bin"


def test_rehearsal_runs_every_stage_past_a_failure_and_reports_no_time(tmp_path, cache):
    require_emulator()
    programs = bare_environment(tmp_path / "venv")
    (programs / "compute-sanitizer").write_text(SANITIZER)
    (programs / "compute-sanitizer").chmod(0o755)
    environment = {
        **os.environ,
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "OUT": str(tmp_path / "copy"),
        "GPUTREE_EMULATOR": "fast",
        # All test files are collected, and one test runs.
        "PYTEST_ADDOPTS": f"-k {test_device_peak_sees_memory_that_is_gone_by_the_end.__name__}",
    }
    command = [programs / "python", "-m", "tests.emulator", "-m", "benchmarks", "gpu-check", "--rows=1000"]
    command += ["--repeats=1", "--cache", cache, "--out", tmp_path / "out"]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    print(done.stdout, done.stderr)

    text = (tmp_path / "out" / "gpu-check-emulated-gpu.json").read_text()
    report = json.loads(text)
    assert done.returncode == 1
    assert [check["status"] for check in report["commands"]] == ["measured", "failed", "measured"]
    assert [result["status"] for result in report["agreement"]] == ["measured"] * len(VARIANTS)
    assert [result["status"] for result in report["study"]] == ["measured"] * 2 + ["not run"] * 3
    assert [target["name"] for target in report["targets"] if target["status"] != "measured"] == ["xgboost"]
    assert all(profile["steps"][0]["launches"] > 0 for profile in report["profile"])

    assert '_seconds"' not in text
    assert not any({"value", "detail", "met"} & target.keys() for target in report["targets"])
    assert "rehearsal" in done.stdout
    assert (tmp_path / "copy" / "gpu-check-emulated-gpu.json").read_text() == text


def test_device_peak_sees_memory_that_is_gone_by_the_end(cuda):
    def hold():
        array = cuda.empty(64 << 20, np.uint8)
        time.sleep(0.3)
        del array
        cuda.get_default_memory_pool().free_all_blocks()

    assert device_peak(hold) == pytest.approx(64 << 20, rel=0.1)


def test_one_bit_of_a_threshold_is_a_difference():
    tree = DecisionTreeClassifier(backend="numpy").fit([[0], [1]], [0, 1]).tree_
    assert differences(tree, replace(tree)) == []
    assert differences(tree, replace(tree, threshold=np.nextafter(tree.threshold, 1))) == ["threshold"]
