import subprocess
import sys

import pytest

from tests.emulator.samples import SAMPLES

REPORT = """
import sys
from gputree.backends import choose_backend, gpu_status
print(__name__, sys.argv[1:], choose_backend("auto").name, gpu_status().description.split()[0], flush=True)
"""
SPAWN = """
import subprocess
if sys.argv[1] == "parent":
    subprocess.run([sys.executable, __file__, "child"], cwd=sys.path[0], check=True)
    sys.exit(7)
"""


@pytest.fixture
def emulate(monkeypatch):
    monkeypatch.delenv("GPUTREE_BACKEND", raising=False)
    return lambda *arguments: subprocess.run(
        [sys.executable, "-m", "tests.emulator", *arguments],
        cwd=SAMPLES.parents[2],
        capture_output=True,
        text=True,
    )


def test_a_script_and_its_child_process_see_the_emulated_gpu(emulate, tmp_path):
    (tmp_path / "script.py").write_text(REPORT + SPAWN)
    done = emulate(tmp_path / "script.py", "parent")
    assert done.stdout == "__main__ ['parent'] cuda emulated\n__main__ ['child'] cuda emulated\n", done.stderr
    assert done.returncode == 7


def test_a_module(emulate, tmp_path, monkeypatch):
    (tmp_path / "report.py").write_text(REPORT)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("GPUTREE_EMULATOR", "fast")
    done = emulate("-m", "report", "--flag")
    assert done.stdout == "__main__ ['--flag'] cuda emulated\n", done.stderr


def test_usage(emulate):
    done = emulate()
    assert (done.returncode, done.stderr[:6]) == (1, "usage:")
