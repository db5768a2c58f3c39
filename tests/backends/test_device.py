import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from gputree.backends import array_module, as_device_array, is_device_array, to_host
from gputree.backends.cuda.device import limits
from gputree.backends.cuda.transfer import to_device, upload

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


@pytest.mark.parametrize("rows", [10, 300_000], ids=["staged", "in chunks"])
@pytest.mark.parametrize("arrange", [lambda a: a, np.asfortranarray, lambda a: a[::-1, 1:]])
def test_a_host_array_may_be_changed_as_soon_as_it_is_sent(cuda, rows, arrange):
    values = arrange(np.arange(4.0 * rows).reshape(rows, 4))
    expected = values.copy()
    sent = to_device(values, 200_000), upload(column=values[:, 0], rest=values)["column"]
    values.fill(0)
    np.testing.assert_array_equal(to_host(sent[0]), expected, strict=True)
    np.testing.assert_array_equal(to_host(sent[1]), expected[:, 0], strict=True)


def test_the_host_does_not_wait_for_small_uploads(emulated_gpu):
    to_device(np.ones((1000, 8))[:, ::2], 100)
    upload(first=np.ones(1000), second=np.arange(3))
    assert emulated_gpu.counters.round_trips == 0


def test_a_large_upload_holds_no_second_copy_on_the_host(emulated_gpu, fast_emulation):
    values = np.ones((4 * MIB, 2), np.float32)[:, 0]
    tracemalloc.start()
    try:
        sent = to_device(values, MIB // 4)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # Emulated device memory is the host's too.
    assert peak - sent.nbytes < 3 * MIB
