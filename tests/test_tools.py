"""What a run of the tests does on a machine that lacks a tool."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import tools

ROOT = Path(__file__).resolve().parents[1]
TESTS = """
import pytest
from tests.tools import require

@pytest.fixture(scope="module")
def browser():
    require("chromium", "chromedriver")

def test_page(browser): pass
def test_drawing(): require("dot")
def test_peer(): require("lightgbm")
def test_history(): require("git")
def test_other(): pytest.skip("for another reason")
"""


@pytest.fixture
def run_tests(tmp_path):
    """Runs TESTS where the only programs are git and Chromium, and LightGBM cannot load its library."""
    shutil.copy(ROOT / "tests" / "conftest.py", tmp_path)
    (tmp_path / "test_sample.py").write_text(TESTS)
    (tmp_path / "lightgbm.py").write_text("raise OSError('libgomp.so.1: cannot open shared object file')")
    for program in ("git", "chromium"):
        (tmp_path / program).touch(0o755)

    def run(*flags, ci=""):
        command = [sys.executable, "-m", "pytest", *flags]
        environment = os.environ | {"PATH": tmp_path, "PYTHONPATH": ROOT, "CI": ci, "PYTEST_ADDOPTS": ""}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        return done.returncode, list(filter(None, done.stdout.splitlines()))

    return run


@pytest.mark.parametrize("flags", [(), ("--numprocesses=2",)], ids=["one process", "xdist"])
def test_the_run_passes_and_ends_with_one_command_for_what_is_absent(run_tests, flags):
    if flags:
        pytest.importorskip("xdist")
    status, lines = run_tests(*flags)
    assert status == 0
    assert "skipped for lack of chromedriver, dot, lightgbm" in lines[-3]
    assert lines[-2].endswith("sudo apt-get install chromium-driver graphviz libgomp1")
    assert "1 passed, 4 skipped" in lines[-1]


def test_other_skips_draw_no_advice(run_tests):
    _, lines = run_tests("-k", "history or other")
    assert "1 passed, 1 skipped" in lines[-1]
    assert not any("apt-get" in line for line in lines)


def test_in_ci_an_absent_tool_fails_the_run(run_tests):
    status, lines = run_tests(ci="true")
    assert status == 1
    assert "2 failed, 1 passed, 1 skipped, 1 error" in lines[-1]


def test_a_tool_that_ci_would_not_install_is_refused():
    with pytest.raises(KeyError, match="Add sh and its Debian package"):
        tools.require("sh")


@pytest.mark.skipif(sys.platform != "linux", reason="the emulator runs on Linux only")
@pytest.mark.parametrize("fixture", ["cuda", "emulated_gpu"])
def test_without_a_compiler_the_emulated_tests_skip(run_tests, tmp_path, monkeypatch, fixture):
    monkeypatch.setenv("GPUTREE_EMULATOR", "fast")
    (tmp_path / "test_sample.py").write_text(f"def test_kernel({fixture}): pass")
    status, lines = run_tests()
    assert status == 0
    assert lines[-2].endswith("install binutils g++")
