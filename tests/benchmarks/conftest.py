import json
import sys

import pytest

from benchmarks.command import main
from benchmarks.runner import Runner


@pytest.fixture(autouse=True)
def linux():
    if sys.platform != "linux":
        pytest.skip("the benchmarks read the processor and memory use from Linux's /proc")


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture
def runner(cache):
    return Runner(cache, repeats=1)


@pytest.fixture
def benchmark_command(cache, tmp_path):
    """Run `python -m benchmarks`, and return its status, its JSON and its Markdown."""

    def run(*arguments):
        out = tmp_path / "out"
        status = main([*map(str, arguments), "--repeats=0", "--cache", str(cache), "--out", str(out)])
        (path,) = out.glob("*.json")
        return status, json.loads(path.read_text()), path.with_suffix(".md").read_text(encoding="utf-8")

    return run
