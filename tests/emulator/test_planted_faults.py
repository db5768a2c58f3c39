"""The emulator names each planted fault. These use it directly, so they run beside a real GPU too."""

import numpy as np
import pytest

from tests.emulator import KernelFault, gpu, standin
from tests.emulator.samples import SAMPLES, raw_kernel


@pytest.fixture(autouse=True)
def checked(monkeypatch):
    monkeypatch.setattr(gpu, "checked", True)


def numbers():
    return standin.asarray(np.arange(64, dtype=np.int32))


def run(name, *arguments, blocks=1, threads=64, shared_mem=256):
    kernel = raw_kernel(standin, "faulty.cu", name)
    kernel((blocks,), (threads,), arguments or (numbers(), numbers()), shared_mem=shared_mem)


@pytest.mark.parametrize(
    ("kernel", "blocks", "message"),
    [
        ("lost_barrier", 1, "race on static shared memory"),
        ("lost_barrier_before_reuse", 1, "race on static shared memory"),
        ("shuffle_for_warp_barrier", 1, "race on `out`.* write with no barrier after the write"),
        ("plus_for_atomic", 1, "race on `out` at byte 0.* by another thread of the block"),
        ("plus_for_atomic_between_blocks", 2, "race on `out` at byte 0.* by another block"),
        ("plain_look_before_atomic", 1, "race on `out`.* read with no barrier after the atomic"),
        ("volatile_look_at_shared", 1, "race on static shared memory"),
        ("byte_within_a_neighbours_word", 1, "race on `out` at byte 3"),
        ("write_past_the_end", 1, "out-of-bounds write of 4 bytes at byte 256 of `out`.* thread 63"),
        ("read_before_the_start", 1, "out-of-bounds read of 4 bytes at byte -4 of `in`.* thread 0"),
        ("atomic_past_the_end", 1, "out-of-bounds atomic"),
        ("write_to_const", 1, "write on the const argument `in`"),
        ("null_pointer", 1, "out-of-bounds write .* far from every argument"),
        ("misaligned_vector", 1, "misaligned"),
        ("past_dynamic_shared", 1, "out-of-bounds write .* byte 256 of dynamic shared memory"),
        ("past_a_local_array", 1, "out-of-bounds index into a local or shared array"),
        ("shared_left_by_another_block", 2, "atomic of unwritten memory .* shared memory.* block 1"),
        ("returned_struct_past_the_end", 1, "out-of-bounds write"),
        ("barrier_in_a_branch", 1, "divergent barrier.* waits at __syncthreads.* waits at __syncthreads"),
        ("barrier_after_return", 1, "divergent barrier.* thread 32 has returned"),
        ("shuffle_in_a_branch", 1, "divergent barrier.* waits at a shuffle"),
        ("overflowing_offset", 1, "signed integer overflow"),
        ("shift_by_the_width", 1, "shift by"),
        ("cast_out_of_range", 1, "does not fit the integer type"),
    ],
)
@pytest.mark.parametrize("earlier_launches", range(4))
def test_fault_is_named_in_any_thread_order(kernel, blocks, message, earlier_launches):
    gpu.reset_counters().launches["earlier"] = earlier_launches
    with pytest.raises(KernelFault, match=f"^{kernel}<<<.*{message}"):
        run(kernel, blocks=blocks)


def test_race_gives_the_lines_of_both_accesses():
    lines = (SAMPLES / "faulty.cu").read_text().splitlines()
    places = {f"faulty.cu:{n}" for n, line in enumerate(lines, 1) if line.endswith(("the write", "the read"))}
    with pytest.raises(KernelFault) as fault:
        run("lost_barrier")
    assert {line.split()[-1] for line in str(fault.value).splitlines()[1:]} == places


def test_read_of_unwritten_global_memory():
    partly = standin.empty(64, np.int32)
    partly[:63] = 1
    with pytest.raises(KernelFault, match="read of unwritten memory at byte 252 of `in`"):
        run("scale", numbers(), partly.copy(), np.int32(2))


def test_a_slice_is_the_bound_not_its_allocation():
    with pytest.raises(KernelFault, match=r"out-of-bounds write .* which has 252 bytes"):
        run("scale", numbers()[:63], numbers(), np.int32(2))


def test_race_through_a_const_alias():
    both = standin.zeros(65, np.int32)
    with pytest.raises(KernelFault, match="race"):
        run("scale", both[1:], both[:64], np.int32(2))


@pytest.mark.parametrize("factor", [2, 2.0, np.uint32(2), np.int64(2)])
def test_wrong_scalar_type(factor):
    with pytest.raises(KernelFault, match="wrong type for argument factor: the kernel takes int32"):
        run("scale", numbers(), numbers(), factor)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: np.zeros(64, np.int32), "needs a device array"),
        (lambda: standin.zeros(64, np.int64), "array of int32, not of int64"),
        (lambda: standin.zeros(128, np.int32)[::2], "not C-contiguous"),
    ],
)
def test_wrong_array(make, message):
    with pytest.raises(KernelFault, match=f"argument in: .*{message}"):
        run("scale", numbers(), make(), np.int32(2))


def test_wrong_argument_count():
    with pytest.raises(KernelFault, match="takes 3 arguments, not 2"):
        run("scale")


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"blocks": 0}, "cannot launch 0 blocks"),
        ({"threads": 1025}, "cannot launch 1 blocks of 1025"),
        ({"threads": 512}, "512 threads need __launch_bounds__"),
        ({"shared_mem": (48 << 10) - 255}, "exceed max_dynamic_shared_size_bytes"),
    ],
)
def test_device_limits(sizes, message):
    with pytest.raises(KernelFault, match=message):
        run("lost_barrier", **sizes)


def test_launch_bounds():
    with pytest.raises(KernelFault, match="33 threads need __launch_bounds__"):
        raw_kernel(standin, "arguments.cu", "echo_struct")((1,), (33,), ())


def test_a_launch_after_a_fault_is_sound():
    with pytest.raises(KernelFault):
        run("barrier_after_return")
    out = standin.empty(64, np.int32)
    run("scale", out, numbers(), np.int32(3))
    assert out.get().tolist() == list(range(0, 192, 3))
