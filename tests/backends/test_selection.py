import ctypes
import runpy
import subprocess
import sys
from types import SimpleNamespace

import pytest

import gputree.backends.cuda
from gputree.backends import gpu_status, selection
from tests.emulator.hardware import PROPERTIES
from tests.tools import HOSTS

HOST = HOSTS[-1]


def choose_backend(name):
    return selection.choose_backend(name).name


@pytest.fixture(autouse=True)
def no_override(monkeypatch):
    monkeypatch.delenv("GPUTREE_BACKEND", raising=False)


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(selection, "driver_cuda", lambda: None)


@pytest.fixture
def untried(emulated_gpu, cuda):
    from gputree.backends.cuda import device

    caches = selection._try_gpu, device._limits_of
    for cache in caches:
        cache.cache_clear()
    yield
    for cache in caches:
        cache.cache_clear()


def assert_unusable(cause):
    with pytest.warns(RuntimeWarning, match=f"Using the CPU instead of the GPU.*{cause}"):
        assert choose_backend("auto") == HOST
    with pytest.raises(RuntimeError, match=f"backend='cuda' needs a working GPU.*{cause}"):
        choose_backend("cuda")


@pytest.mark.filterwarnings("error")
def test_without_a_gpu_auto_is_the_host_and_cuda_raises(no_gpu):
    assert choose_backend("auto") == HOST
    with pytest.raises(RuntimeError, match=r'No NVIDIA GPU was found.*pip install "\.\[cuda13\]"'):
        choose_backend("cuda")


def test_with_a_gpu_auto_is_cuda(cuda):
    assert [choose_backend(name) for name in ("auto", "cuda", "numpy")] == ["cuda", "cuda", "numpy"]


def test_the_variable_overrides_auto_only(cuda, monkeypatch):
    monkeypatch.setenv("GPUTREE_BACKEND", "numpy")
    assert (choose_backend("auto"), choose_backend("cuda")) == ("numpy", "cuda")


def test_errors_say_where_the_name_came_from(no_gpu, monkeypatch):
    with pytest.raises(ValueError, match=r"^backend must be .* not 'gpu'"):
        choose_backend("gpu")
    monkeypatch.setenv("GPUTREE_BACKEND", "gpu")
    with pytest.raises(ValueError, match=r"^GPUTREE_BACKEND must be"):
        choose_backend("auto")
    monkeypatch.setenv("GPUTREE_BACKEND", "cuda")
    with pytest.raises(RuntimeError, match=r"^GPUTREE_BACKEND='cuda' needs"):
        choose_backend("auto")


def test_the_trial_is_a_real_launch_made_once(untried, emulated_gpu):
    assert gpu_status() == gpu_status() == (True, "emulated GPU (sm_75, 16 GiB)")
    assert emulated_gpu.counters.launches == {"trial": 1}


@pytest.mark.parametrize(("cuda_major", "extra"), [(12, "cuda12"), (13, "cuda13"), (14, "cuda13")])
def test_gpu_without_cupy(untried, monkeypatch, cuda_major, extra):
    with monkeypatch.context() as patch:
        patch.setattr(selection, "driver_cuda", lambda: cuda_major)
        patch.setitem(sys.modules, "cupy", None)
        patch.delitem(sys.modules, "gputree.backends.cuda.device")
        patch.delattr(gputree.backends.cuda, "device")
        assert_unusable(f"CuPy is not installed: run pip install .*{extra}")


def test_gpu_without_nvrtc(untried, cuda, monkeypatch):
    def fail(*arguments):
        raise RuntimeError("CuPy failed to load\nlibnvrtc.so.13")

    monkeypatch.setattr(cuda.RawKernel, "__call__", fail)
    assert_unusable("CuPy failed to load libnvrtc.so.13.*pip install")


def test_gpu_that_computes_nothing(untried, cuda, monkeypatch):
    monkeypatch.setattr(cuda.RawKernel, "__call__", lambda *arguments: None)
    assert_unusable("gave a wrong sum")


def test_old_gpu(untried, monkeypatch):
    monkeypatch.setitem(PROPERTIES, "minor", 0)
    assert_unusable("sm_70.* is too old: the kernels need sm_75")


def test_old_cupy(untried, cuda, monkeypatch):
    monkeypatch.setattr(cuda, "__version__", "13.6.0")
    assert_unusable("CuPy 13.6.0 is too old: upgrade it to 14")


def test_old_driver(monkeypatch):
    monkeypatch.setattr(selection, "driver_cuda", lambda: 11)
    assert_unusable("driver is too old")


@pytest.mark.parametrize(("status", "expected"), [(0, 12), (999, 12), (100, None)])
def test_a_broken_driver_is_told_from_one_with_no_device(monkeypatch, status, expected):
    def write_version(reference):
        reference._obj.value = 12080

    library = SimpleNamespace(cuInit=lambda flags: status, cuDriverGetVersion=write_version)
    monkeypatch.setattr(ctypes, "CDLL", lambda name: library)
    # A fresh copy, because the emulator has replaced the function.
    assert runpy.run_path(selection.__file__)["driver_cuda"]() == expected


def test_cupy_is_not_imported_where_there_is_no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    script = (
        "import sys, gputree, gputree.backends as b;"
        "print(b.choose_backend('auto').name, b.is_device_array([1]), b.to_host([1]), 'cupy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == f"{HOST} False [1] False\n"
