"""Correct kernels give CUDA's results. On a GPU the same expectations are put to the hardware."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.emulator import gpu
from tests.emulator.samples import raw_kernel

INNER = np.dtype([("tag", "u1"), ("value", "f8")], align=True)


@pytest.fixture(params=["checked", "fast"])
def run(request, cuda, monkeypatch):
    monkeypatch.setattr(gpu, "checked", request.param == "checked")
    return lambda name, blocks, threads, *arguments, shared_mem=0: raw_kernel(cuda, "sound.cu", name)(
        (blocks,), (threads,), arguments, shared_mem=shared_mem
    )


def check_histogram(cuda, run, seed, blocks, threads):
    codes = np.random.default_rng(seed).integers(0, 256, 16 * 1500, dtype=np.uint8)
    counts, total = cuda.zeros(256, np.uint32), cuda.zeros(1, np.uint64)
    run("count_bytes", blocks, threads, cuda.asarray(codes), np.int32(1500), counts, total, shared_mem=1024)
    np.testing.assert_array_equal(counts.get(), np.bincount(codes, minlength=256))
    assert total.get()[0] == codes.sum()


@pytest.mark.parametrize(("blocks", "threads"), [(1, 32), (7, 96), (2, 1024)])
def test_histogram_in_shared_memory(cuda, run, blocks, threads):
    check_histogram(cuda, run, 0, blocks, threads)


def test_launches_from_several_host_threads(cuda, run):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: check_histogram(cuda, run, seed, 3, 64), range(12)))


def test_warp_operations(cuda, run):
    lane = np.arange(32)
    moved, votes = cuda.empty((6, 32)), cuda.empty(9, np.uint32)
    run("warp_operations", 1, 64, cuda.asarray(lane + 0.1), moved, votes)
    sources = [
        (lane + 3) % 32,
        np.where(lane < 3, lane, lane - 3),
        np.where(lane > 28, lane, lane + 3),
        lane ^ 5,
        np.where(lane % 8 == 7, lane, lane + 1),
        (34 - lane) % 32,
    ]
    np.testing.assert_array_equal(moved.get(), np.array(sources) + 0.1)
    assert votes.get().tolist() == [0x92492492, 1, 0, 0, 1, 11, 2, 4, 32]


def test_atomics_and_a_volatile_look(cuda, run):
    keys = np.random.default_rng(1).integers(0, 2**64, 5 * 64, dtype=np.uint64)
    lowest, highest = cuda.asarray(np.array([2**64 - 1], np.uint64)), cuda.zeros(1, np.uint64)
    bits, winners = cuda.zeros(1, np.uint32), cuda.zeros(2, np.int32)
    run("extremes", 5, 64, cuda.asarray(keys), lowest, highest, bits, winners)
    assert (lowest.item(), highest.item()) == (keys.min(), keys.max())
    assert (bits.item(), winners.get().tolist()) == (31, [1, 1])


def test_arithmetic_is_not_fused(cuda, run):
    a, b, out = 1 + 2.0**-30, 1 - 2.0**-30, cuda.empty(5)
    run("arithmetic", 1, 1, a, b, -1.0, out)
    # Fused, the first would be -2**-60.
    assert out.get().tolist() == [0.0, 0.75 * a, 128.0, 2.0, 1.0]


def test_copying_padding_is_not_a_read_of_unwritten_memory(cuda, run):
    out = cuda.empty(64 * INNER.itemsize, np.uint8)
    run("copy_padded_structs", 1, 32, out)
    backwards = range(31, -1, -1)
    assert out.get().view(INNER).tolist() == [(i, 0.5) for i in backwards] + [(0x7B, i) for i in backwards]


def test_blocks_warps_and_lanes_run_in_shuffled_order(emulated_gpu, cuda, run):
    tickets = cuda.empty((8, 4, 32), np.int32)
    run("take_tickets", 8, 128, cuda.zeros(1, np.int32), tickets)
    order = tickets.get()
    assert sorted(order.ravel()) == list(range(order.size))
    for axis in range(3):
        assert (np.diff(order, axis=axis) < 0).any()
