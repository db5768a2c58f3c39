import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from gputree.backends import array_module, as_device_array, is_device_array, to_host
from gputree.backends.cuda.device import limits, working_memory
from gputree.backends.cuda.transfer import to_device

MIB = 1 << 20


class WithInterface:
    def __init__(self, array):
        self._array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__


class WithDlpack:
    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **request):
        return self._array.__dlpack__(**request)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


@pytest.mark.parametrize("wrap", [WithInterface, WithDlpack, lambda array: array])
def test_device_arrays_are_used_where_they_lie(cuda, wrap):
    values = np.arange(24, dtype=np.float32).reshape(4, 6)
    array = cuda.asarray(values)[1:, ::2].T
    foreign = wrap(array)
    view = as_device_array(foreign)
    assert isinstance(view, cuda.ndarray)
    assert (view.data.ptr, view.strides, view.dtype) == (array.data.ptr, array.strides, np.float32)
    assert is_device_array(foreign)
    assert array_module(foreign) is cuda
    np.testing.assert_array_equal(to_host(foreign), values[1:, ::2].T)


@pytest.mark.parametrize(
    "host",
    [np.ones(2), [1, 2], None, pd.DataFrame({"a": [1]}), pa.array([1]), pa.array([1, None]), pa.array(["a"])],
)
def test_host_data_is_not_taken_for_device_data(host):
    assert not is_device_array(host)
    assert array_module(host) is np


@pytest.mark.parametrize(
    "arrange",
    [lambda a: a, lambda a: a.T, lambda a: a[:, 1:], lambda a: a.T[::-1], lambda a: a.reshape(-1)[::2]],
    ids=["C", "F", "some columns", "reversed", "one column"],
)
def test_going_to_the_host_makes_no_copy_on_the_device(emulated_gpu, fast_emulation, cuda, arrange):
    values = np.arange(1001 * 700.0).reshape(1001, 700)
    array = arrange(cuda.asarray(values))
    emulated_gpu.memory_bytes = emulated_gpu.used_bytes + MIB
    np.testing.assert_array_equal(to_host(array), arrange(values), strict=True)


def test_an_array_of_another_gpu_is_copied_to_the_current_one(emulated_gpu, cuda):
    with cuda.cuda.Device(1):
        array = cuda.asarray(np.arange(5))
        assert to_device(array, 2) is array
    moved = to_device(array, 2)
    assert (moved.device.id, moved.get().tolist()) == (0, [0, 1, 2, 3, 4])


def test_limits_are_those_of_a_supported_gpu(cuda):
    found = limits()
    assert found.architecture >= (7, 5)
    assert found.multiprocessors > 0
    assert found.shared_bytes >= 64 << 10
    assert 0 < found.free_bytes <= found.total_bytes


def work(cuda, size, failure=None):
    scratch = cuda.empty(size, np.uint8)
    if failure == "chained":
        try:
            work(cuda, size, ValueError)
        except ValueError as error:
            raise RuntimeError from error
    if failure:
        raise failure
    return scratch.size


@pytest.fixture
def pool(cuda):
    pool = cuda.get_default_memory_pool()
    pool.free_all_blocks()
    return pool


def test_memory_is_returned_after_large_work_and_pooled_after_small(cuda, pool):
    before = pool.total_bytes()
    with working_memory():
        work(cuda, 65 * MIB)
    assert pool.total_bytes() <= before
    with working_memory(cuda.zeros(1)):
        work(cuda, MIB)
    assert pool.free_bytes() >= MIB


@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt, "chained"])
def test_memory_is_returned_while_the_traceback_is_kept(cuda, pool, failure):
    before = pool.total_bytes()
    with pytest.raises((ValueError, KeyboardInterrupt, RuntimeError)) as kept, working_memory():
        work(cuda, 65 * MIB, failure)
    assert kept.traceback[-1].name == "work"
    assert pool.total_bytes() <= before


def test_asking_for_more_than_any_gpu_has(cuda):
    with pytest.raises(MemoryError, match="Out of GPU memory: 4096 GiB more was needed"), working_memory():
        work(cuda, 1 << 42)


def test_out_of_memory_gives_the_sizes(emulated_gpu, cuda, pool):
    def fit():
        rows = cuda.empty(3 * MIB, np.uint8)
        return rows, cuda.empty(6 * MIB, np.uint8)

    before = pool.used_bytes()
    emulated_gpu.memory_bytes = before + 8 * MIB
    with (
        pytest.raises(
            MemoryError, match=r"6 MiB more was needed with 3.* MiB already in use, and 5 MiB is free"
        ),
        working_memory(),
    ):
        fit()
    assert pool.used_bytes() <= before


def test_under_a_pool_limit_only_the_rest_of_it_counts_as_free(cuda):
    with pytest.raises(MemoryError, match="3 MiB already in use, and 1 MiB is free"), working_memory():
        raise cuda.cuda.memory.OutOfMemoryError(6 * MIB, 3 * MIB, 4 * MIB)
