"""The installed package is whole, light to import, and layered."""

import ast
import json
import os
import shutil
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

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
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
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
    assert files_under(site / "gputree") == files_under(ROOT / "gputree") | kernels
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


# A part may import those of its own layer and below. Parts that are not named build or export trees.
BUILDING = 1
LAYERS = {
    **dict.fromkeys(("arrays", "columns", "criteria", "extras", "model", "problem"), 0),
    **dict.fromkeys(("estimators", "explaining"), 2),
    "__init__": 3,
    "dask": 4,
    "cli": 5,
    "__main__": 6,
}


def imports():
    """Every (file, module that it imports) of the package, those inside functions too."""
    for path in sorted((ROOT / "gputree").rglob("*.py")):
        file = path.relative_to(ROOT / "gputree")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((file, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                package = ".".join(("gputree", *file.parent.parts))
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from ((file, f"{module}.{alias.name}") for alias in node.names)


def part_of(file):
    return Path(file.parts[0]).stem


def test_imports_point_one_way():
    parts = {path.stem for path in (ROOT / "gputree").iterdir()} | {"kernels"}

    def layer(module):
        part = [*module.split("."), "__init__"][1]
        return LAYERS.get(part if part in parts else "__init__", BUILDING)

    own = [(file, module) for file, module in imports() if module.split(".")[0] == "gputree"]
    assert own
    upward = [(file, module) for file, module in own if layer(module) > LAYERS.get(part_of(file), BUILDING)]
    assert not upward, "\n".join(f"{file} imports {module}" for file, module in upward)


def test_only_the_cuda_backend_imports_cupy():
    folders = {file.parts[:2] for file, module in imports() if module.startswith("cupy")}
    assert folders == {("backends", "cuda")}


def test_the_builder_knows_no_backend_but_the_interface():
    used = {module for file, module in imports() if part_of(file) == "builder"}
    backends = {module.split(".")[2] for module in used if module.startswith("gputree.backends.")}
    assert "interface" in backends
    assert backends.isdisjoint({"cuda", "numpy"})
