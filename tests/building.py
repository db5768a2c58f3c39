"""Copies of the working tree, to build and to install."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD_IN_PLACE = (sys.executable, "setup.py", "build_ext", "--inplace")
BUILD_OUTPUTS = ("__pycache__", "*.so", "*.pyd", "not_built.txt")


def copy_checkout(target, *folders):
    """As a fresh clone is: with nothing built."""
    for name in ("gputree", "kernels", *folders):
        shutil.copytree(ROOT / name, target / name, ignore=shutil.ignore_patterns(*BUILD_OUTPUTS))
    for name in ("pyproject.toml", "setup.py", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, target)
    return target


def run(*command, cwd=None, fails=False, **variables):
    """Its standard output, or all its output if it `fails` as it must."""
    environment = {**os.environ, **variables}
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=environment)
    assert bool(done.returncode) == fails, done.stdout + done.stderr
    return done.stdout + done.stderr if fails else done.stdout
