from types import SimpleNamespace

import numpy as np
import pytest

from gputree.backends.cuda.arguments import Constant
from gputree.backends.cuda.device import limits
from gputree.backends.cuda.launch import Kernels, profiled
from tests.emulator.samples import SAMPLES

kernels = Kernels(SAMPLES)
launch = kernels.launch

SCALARS = {
    "a": True,
    "b": -128,
    "c": 255,
    "d": 65535,
    "e": -(2**31),
    "f": 2**32 - 1,
    "g": -(2**63),
    "h": 2**63 + 5,
}


def echo_scalars(cuda, blocks=1, **changes):
    outputs = {"integers": cuda.zeros(8, np.int64), "real": cuda.zeros(1)}
    launch("echo_scalars", blocks, 1, **{**SCALARS, "x": 3, **outputs, **changes})
    return outputs["integers"].get().tolist(), outputs["real"].item()


def outer(cuda, **changes):
    table = cuda.asarray(np.array([5, 6, 7], np.int32))
    inner = SimpleNamespace(tag=9, value=0.25, unrelated=None)
    return {"flag": True, "inner": inner, "small": -3, "medium": 600, "table": table, "count": 3, **changes}


def echo_struct(cuda, value, inners=None):
    out = cuda.empty(4, np.int64)
    inners = cuda.zeros(32, np.uint8) if inners is None else inners
    launch("echo_struct", 1, 1, outer=value, inners=inners, out=out)
    return out.get().tolist(), inners.get().view(kernels.struct_dtype("Inner")).tolist()


def test_scalars_arrive_whole_at_the_ends_of_their_ranges(cuda):
    assert echo_scalars(cuda) == ([1, -128, 255, 65535, -(2**31), 2**32 - 1, -(2**63), 5 - 2**63], 3.0)


@pytest.mark.parametrize(
    ("parameter", "value", "error"),
    [
        ("e", 2**31, OverflowError),
        ("e", np.int64(2**31), OverflowError),
        ("f", np.int32(-1), OverflowError),
        ("e", 1.0, TypeError),
        ("a", 2, TypeError),
        ("x", "1", TypeError),
        ("x", None, TypeError),
        ("real", np.zeros(1), TypeError),
    ],
)
def test_value_that_does_not_fit_its_parameter(cuda, parameter, value, error):
    with pytest.raises(error, match=f"^echo_scalars, argument {parameter}: "):
        echo_scalars(cuda, **{parameter: value})


def test_array_of_another_type_or_with_gaps(cuda):
    with pytest.raises(TypeError, match="expected an array of int64, got uint64"):
        echo_scalars(cuda, integers=cuda.zeros(8, np.uint64))
    with pytest.raises(ValueError, match="not C-contiguous"):
        echo_scalars(cuda, integers=cuda.zeros(16, np.int64)[::2])


def test_missing_and_unknown_names(cuda):
    with pytest.raises(TypeError, match=r"missing arguments \['out'\], unknown arguments \['output'\]"):
        launch("echo_variant", 1, 1, output=None)
    with pytest.raises(LookupError, match="0 kernels named echo_nothing"):
        launch("echo_nothing", 1, 1)


def test_zero_blocks_launch_nothing(cuda):
    assert echo_scalars(cuda, blocks=0) == ([0] * 8, 0.0)


@pytest.mark.parametrize("blocks", [-1, 2**31])
def test_impossible_grid(cuda, blocks):
    with pytest.raises(ValueError, match="a grid has 0 to"):
        echo_scalars(cuda, blocks=blocks)


def test_nested_struct_with_a_pointer_and_an_array_of_structs(cuda):
    assert echo_struct(cuda, outer(cuda)) == ([1, -3, 600, 14], [(0, 0.0), (9, 0.25)])


def test_a_constant_struct_is_packed_once(cuda):
    constant = Constant(**outer(cuda))
    expected = echo_struct(cuda, dict(constant))
    assert echo_struct(cuda, constant) == expected
    constant["inner"].tag = "not read again"
    assert echo_struct(cuda, constant) == expected


def test_arrays_of_another_gpu_are_refused(emulated_gpu, cuda):
    with cuda.cuda.Device(1):
        real, constant = cuda.zeros(1), Constant(**outer(cuda))
        echo_struct(cuda, constant)
    with pytest.raises(ValueError, match="argument real: the array is on GPU 1"):
        echo_scalars(cuda, real=real)
    with pytest.raises(ValueError, match=r"Outer\.table: the array is on GPU 1"):
        echo_struct(cuda, constant)


def test_struct_errors_name_the_field(cuda):
    with pytest.raises(TypeError, match=r"Outer\.inner: Inner\.value is missing"):
        echo_struct(cuda, outer(cuda, inner={"tag": 1}))
    with pytest.raises(OverflowError, match=r"argument outer: Outer\.medium: "):
        echo_struct(cuda, outer(cuda, medium=65536))


@pytest.mark.parametrize("part", [slice(0, 33), slice(4, 36)])
def test_array_of_structs_must_be_whole_and_aligned(cuda, part):
    with pytest.raises(TypeError, match="aligned uint8 array of whole 16-byte structs"):
        echo_struct(cuda, outer(cuda), cuda.zeros(40, np.uint8)[part])


def test_void_pointer_takes_any_strides_none_is_null_and_bool_is_u8(cuda):
    column, out = cuda.asarray(np.arange(12.0).reshape(4, 3))[::-1, 1], cuda.empty(4)
    launch("echo_strided", 1, 4, cells=column, stride=column.strides[0], mask=None, out=out)
    assert out.get().tolist() == [10, 7, 4, 1]
    mask = cuda.asarray(np.array([True, False, True, False]))
    launch("echo_strided", 1, 4, cells=column, stride=column.strides[0], mask=mask, out=out)
    assert out.get().tolist() == [10, -1, 4, -1]


@pytest.mark.parametrize(("counting", "dtype"), [(True, np.uint32), (False, np.uint64)])
def test_counting_selects_the_code_and_the_signature(cuda, counting, dtype):
    out = cuda.empty(1, dtype)
    launch("echo_variant", 1, 1, counting=counting, out=out)
    assert out.item() == out.itemsize


def test_shared_memory_up_to_the_devices_limit(cuda):
    count = limits().shared_bytes // 4 - 4
    values = cuda.asarray(np.arange(count, dtype=np.int32))
    launch("reverse_through_shared", 1, 64, shared_bytes=4 * count, values=values, count=count)
    np.testing.assert_array_equal(values.get(), np.arange(count)[::-1])
    with pytest.raises(ValueError, match="left beside its static shared memory"):
        launch(
            "reverse_through_shared", 1, 64, shared_bytes=limits().shared_bytes, values=values, count=count
        )


def test_profile_sums_by_kernel_and_only_inside_its_block(cuda):
    with profiled() as times:
        echo_scalars(cuda)
        echo_scalars(cuda)
        echo_struct(cuda, outer(cuda))
    echo_scalars(cuda)
    assert {name: time.launches for name, time in times.items()} == {"echo_scalars": 2, "echo_struct": 1}
    assert all(time.seconds > 0 for time in times.values())


def test_a_launch_does_not_wait_for_the_device(emulated_gpu, cuda):
    launch("echo_variant", 1, 1, out=cuda.empty(1, np.uint64))
    assert (emulated_gpu.counters.launches, emulated_gpu.counters.round_trips) == ({"echo_variant": 1}, 0)
