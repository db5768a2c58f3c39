"""The installed package is whole, and light to import and to follow."""

import json
import os
import shutil
import subprocess
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import numpy as np
import pytest

from gputree import DecisionTreeClassifier
from tests.tools import require

ROOT = Path(__file__).resolve().parents[1]
PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check", "--quiet")
OFFLINE = ("--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir")
FIT = """
import json, sys
import gputree
from gputree.backends.cuda.sources import KERNEL_DIRECTORY

model = gputree.DecisionTreeClassifier(backend="numpy").fit([[0], [1], [2], [3]], list("aabb"))
print(json.dumps({
    "text": gputree.export_text(model),
    "loaded": sorted(sys.modules),
    "predicted": model.predict([[1.4], [1.6]]).tolist(),
    "kernels": str(KERNEL_DIRECTORY),
    "files": [module.__file__ for name, module in sys.modules.items() if name.startswith("gputree")],
}))
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_under(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix() for path in paths}


@pytest.fixture(scope="module", params=["wheel", "git"])
def site(request, tmp_path_factory):
    """A folder outside the checkout into which pip has installed a copy of the working tree."""
    scratch = tmp_path_factory.mktemp(request.param)
    source = scratch / "source"
    for name in ("gputree", "kernels"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__", "*.so"))
    for name in ("pyproject.toml", "setup.py", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, source)
    if request.param == "wheel":
        run(*PIP, "wheel", *OFFLINE, "--wheel-dir", scratch, source)
        (package,) = scratch.glob("*.whl")
    else:
        require("git")
        git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
        run(*git, "init")
        run(*git, "add", ".")
        run(*git, "commit", "--no-gpg-sign", "--message", "Copy")
        package = f"git+{source.as_uri()}"
    run(*PIP, "install", *OFFLINE, "--no-compile", "--target", scratch / "site", package)
    return scratch / "site"


def test_every_file_of_the_package_ships_and_nothing_else(site):
    kernels = {f"kernels/{name}" for name in files_under(ROOT / "kernels")}
    assert any(name.endswith(".cu") for name in kernels)
    module = {f"backends/cpu/_native{EXTENSION_SUFFIXES[0]}"}
    assert files_under(site / "gputree") == files_under(ROOT / "gputree") | kernels | module
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"bin", "gputree"}


def test_installed_copy_fits_finds_its_kernels_and_loads_no_extra(site):
    facts = json.loads(
        run(sys.executable, "-c", FIT, cwd=site.parent, env={**os.environ, "PYTHONPATH": site})
    )
    assert facts["predicted"] == ["a", "b"]
    assert "1.5" in facts["text"]
    assert Path(facts["kernels"]) == site / "gputree" / "kernels"
    assert all(Path(file).is_relative_to(site) for file in facts["files"])
    heavy = {"cupy", "dask", "distributed", "matplotlib", "onnx", "polars", "tqdm", "typer"}
    assert heavy.isdisjoint(facts["loaded"])


def test_a_plain_fit_passes_through_few_files_and_no_sharding_code():
    X = np.random.default_rng(0).normal(size=(3000, 4))
    model, called = DecisionTreeClassifier(backend="numpy", n_jobs=1), set()
    model.fit(X[:10], X[:10, 0] > 0)  # so that no import is counted
    sys.setprofile(lambda frame, *_: called.add(Path(frame.f_code.co_filename)))
    try:
        model.fit(X, X[:, 0] * X[:, 1] > 0)
    finally:
        sys.setprofile(None)
    ours = sorted(
        path.relative_to(ROOT).as_posix() for path in called if path.is_relative_to(ROOT / "gputree")
    )
    assert "gputree/backends/numpy/refine.py" in ours
    assert len(ours) <= 30, ours
    assert not [name for name in ours if "sharded" in name or "pool" in name]
