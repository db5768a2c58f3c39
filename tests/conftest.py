"""Where CUDA tests run: on the machine's GPU if it has one, else in the emulator."""

import pytest

from gputree.backends import gpu_status, selection
from tests import emulator as emulation
from tests.tools import pytest_terminal_summary, require_compiled, require_emulator  # noqa: F401 (a hook)

# Before any test module is imported, so that all of them see the same `cupy`.
if emulation.requested_mode() or selection.driver_cuda() is None:
    emulation.replace_cupy()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if "cuda" in getattr(item, "fixturenames", ()) or parameters.get("backend") == "cuda":
            item.add_marker("cuda")


def pytest_configure(config):
    config.addinivalue_line("markers", "cuda: runs on the GPU, or in the emulator where there is none")


def pytest_report_header():
    if emulation.is_installed():
        return f"CUDA tests: emulated on the CPU, {'checked' if emulation.gpu.checked else 'fast'} mode"
    return f"CUDA tests: real GPU. {gpu_status().description}"


@pytest.fixture
def cuda():
    """The `cupy` module, with a GPU to run on."""
    if emulation.is_installed():
        require_emulator()
        with emulation.emulated():
            yield emulation.standin
        return
    if not gpu_status().usable:
        pytest.fail(f"{gpu_status().description} GPUTREE_EMULATOR=checked emulates one.", pytrace=False)
    import cupy

    yield cupy


@pytest.fixture
def compiled():
    require_compiled()


@pytest.fixture(params=["numpy", "cpu", "cuda"])
def backend(request):
    if request.param != "numpy":
        request.getfixturevalue("compiled" if request.param == "cpu" else "cuda")
    return request.param


@pytest.fixture
def fast_emulation(monkeypatch):
    """For a large case: the emulator skips its checks. A real GPU is not affected."""
    monkeypatch.setattr(emulation.gpu, "checked", False)


@pytest.fixture
def emulated_gpu():
    """The emulator's state, for its counters and its memory cap. The test is skipped on a real GPU."""
    if not emulation.is_installed():
        pytest.skip("needs the emulator: set GPUTREE_EMULATOR=checked")
    require_emulator()
    with emulation.emulated():
        yield emulation.gpu


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `gputree` in an empty folder."""
    from tests.command import Command

    monkeypatch.chdir(tmp_path)
    return Command(capsys)


@pytest.fixture
def all_values_kept(monkeypatch):
    """Models keep the categories of unused columns too, so that a test can see how each column was read."""
    monkeypatch.setattr("gputree.estimators.base._without_unused_values", lambda record: record)
