"""The stand-in is no kinder than CuPy, and has nothing that CuPy lacks."""

import inspect
import pickle
from importlib.machinery import PathFinder
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

from tests.emulator import KernelFault, gpu
from tests.emulator import standin as cupy
from tests.emulator.hardware import OutOfMemoryError
from tests.real_cupy import with_real_cupy
from tests.real_cupy.signatures import out_of_memory_sizes, real_parameters

needs_cupy = pytest.mark.skipif(not PathFinder.find_spec("cupy"), reason='pip install ".[nvrtc]"')


def surface(namespace=cupy, prefix=""):
    protocols = ("__call__", "__enter__", "__dlpack__", "__dlpack_device__", "__cuda_array_interface__")
    public = [name for name in vars(namespace) if not name.startswith("_") or name in protocols]
    for name in getattr(namespace, "__all__", public):
        member = getattr(namespace, name)
        yield prefix + name, member
        if isinstance(member, ModuleType | SimpleNamespace | type):
            yield from surface(member, f"{prefix}{name}.")


SURFACE = dict(surface())


@needs_cupy
@pytest.mark.parametrize("path", SURFACE)
def test_the_real_cupy_has_it_and_takes_the_same_parameters(path):
    real = with_real_cupy(real_parameters, path)
    assert (real is not None) == callable(SURFACE[path])
    if real is None or path == "ndarray":  # Host code never calls that constructor.
        return
    parameters = [p for p in inspect.signature(SURFACE[path]).parameters.values() if p.name != "self"]
    positional = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    assert positional == real[: len(positional)]
    assert {p.name for p in parameters if p.kind is p.KEYWORD_ONLY} <= set(real)


@needs_cupy
def test_out_of_memory_error_carries_its_sizes_as_cupys_does():
    assert with_real_cupy(out_of_memory_sizes, 1, 2, 3) == OutOfMemoryError(1, 2, 3).__reduce__()[1]


@pytest.mark.parametrize(
    "mix",
    [
        np.asarray,
        np.log,
        list,
        lambda device: device + np.ones(3),
        lambda device: np.ones(3) * device,
        lambda device: np.ones(3) == device,
        lambda device: device[np.array([0])],
        lambda device: np.ones(3)[device.astype(int)],
        lambda device: device.__setitem__(slice(None), np.ones(3)),
        lambda device: device.set(np.ones(3, np.float32)),
        lambda device: cupy.searchsorted(np.ones(3), device),
        lambda device: cupy.asarray([device, device]),
        lambda device: cupy.concatenate([device, np.ones(3)]),
        lambda device: cupy.ascontiguousarray(np.ones(3)),
    ],
)
def test_device_and_host_arrays_never_mix(mix):
    with pytest.raises(TypeError):
        mix(cupy.zeros(3))


@pytest.mark.parametrize("values", [np.array(["a"]), np.array([None]), np.zeros(1, "i4,f8")])
def test_only_numbers_go_to_the_device(values):
    with pytest.raises(ValueError, match="Unsupported dtype"):
        cupy.asarray(values)


def test_empty_is_poisoned_and_may_not_be_computed_with(monkeypatch):
    monkeypatch.setattr(gpu, "checked", True)
    array = cupy.empty((2, 3))
    assert (array.get() > 1e200).all()
    array[0] = 1
    assert array[0].sum().item() == 3
    with pytest.raises(KernelFault, match="unwritten"):
        array.T.astype(np.int32).sum()


@pytest.mark.parametrize(
    "compute",
    [
        lambda xp, a: a.T.reshape(-1)[::-2],
        lambda xp, a: a.T.ravel().astype(np.int16).view(np.uint8),
        lambda xp, a: (2 - a[1, 2] * a) / a.sum(axis=1, keepdims=True),
        lambda xp, a: ~(a == 4) & (a >= 2),
        lambda xp, a: xp.floor(a / 2).argmax(axis=1),
        lambda xp, a: xp.bincount(a.ravel().astype(np.int32)),
        lambda xp, a: a[0] + xp.full(3, 7.0),
        lambda xp, a: a[xp.searchsorted(xp.unique(a), a[1]) % 2],
        lambda xp, a: a[a > 2],
        lambda xp, a: a[:0].copy(),
        lambda xp, a: xp.concatenate([a, a[:1]]),
        lambda xp, a: xp.concatenate([a.astype(np.int8), a], axis=1),
        lambda xp, a: xp.flatnonzero(a > 2) + xp.arange(4),
        lambda xp, a: xp.arange(2, 9, 3, dtype=np.int32),
        lambda xp, a: xp.ascontiguousarray(a.T, np.float32).view(np.int32),
    ],
)
def test_results_are_numpys(cuda, compute):
    values = np.array([[3.0, 1, 4], [1, 5, 9]])
    np.testing.assert_array_equal(compute(cuda, cuda.asarray(values)).get(), compute(np, values), strict=True)


def test_slices_are_views_and_pickles_are_copies(cuda):
    array = cuda.zeros((2, 3), np.int32)
    copy = pickle.loads(pickle.dumps(array))
    row = np.array([1, 2, 3], np.int32)
    array[0].set(row)
    array.T[1:, 1] = array[0, :2]
    array[1, 0].fill(9)
    assert array.get().tolist() == [[1, 2, 3], [9, 1, 2]]
    assert not copy.any()


def test_subnormal_float32_is_zero_to_all_but_a_copy(cuda):
    tiny = cuda.asarray(np.array([1e-40], np.float32))
    assert tiny.copy().item() > 0
    assert tiny.astype(np.float64).item() == 0
    assert not (tiny > 0).item()


USES = [
    lambda array: array + 1,
    lambda array: array.astype(np.int64),
    lambda array: array.fill(1),
    lambda array: cupy.RawKernel('extern "C" __global__ void k(int* a) {}', "k")((1,), (1,), (array,)),
]


@pytest.mark.parametrize("use", USES)
def test_an_array_is_used_only_on_its_own_device(use):
    with cupy.cuda.Device(1):
        array = cupy.zeros(1, np.int32)
        use(array)
    with pytest.raises(KernelFault, match="on device 1"):
        use(array)


@pytest.mark.parametrize("use", [*USES, lambda array: array.get()])
def test_an_array_does_not_outlive_its_pool(use):
    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        array = cupy.zeros(1, np.int32)
    use(array)
    del pool
    with pytest.raises(KernelFault, match="after its memory pool was dropped"):
        use(array)
    with pytest.raises(KernelFault, match="dropped with 512 bytes of its arrays alive"):
        gpu.check_end()


def test_a_pool_cannot_use_the_idle_blocks_of_another(monkeypatch):
    gpu.free_idle_blocks()
    monkeypatch.setattr(gpu, "memory_bytes", gpu.used_bytes + 1024)
    cupy.empty(1024, np.uint8)
    with cupy.cuda.using_allocator(cupy.cuda.MemoryPool().malloc), pytest.raises(OutOfMemoryError):
        cupy.empty(1, np.uint8)
    assert cupy.empty(1024, np.uint8).size == 1024


@pytest.mark.parametrize(
    ("send", "fault"),
    [
        (lambda device, host: device.set(host[:3].copy()), "dropped"),
        (lambda device, host: device.set(host[::2]), "dropped"),
        (lambda device, host: (device.set(host[:3]), host.fill(2)), "changed"),
    ],
)
def test_a_host_array_must_last_until_its_copy_is_over(send, fault):
    device, host = cupy.empty(3), np.ones(6)
    device.set(host[3:])
    cupy.cuda.get_current_stream().synchronize()
    host.fill(0)
    send(device, host)
    with pytest.raises(KernelFault, match=f"{fault} before its copy"):
        device.get()


def test_an_event_ends_only_the_copies_before_it():
    device, stream = cupy.empty(3), cupy.cuda.get_current_stream()
    first, second = (np.frombuffer(cupy.cuda.alloc_pinned_memory(24), np.float64, 3) for _ in range(2))
    device.set(first)
    event = stream.record()
    device.set(second)
    event.synchronize()
    first.fill(1)
    stream.record()
    event.synchronize()
    second.fill(1)
    with pytest.raises(KernelFault, match="changed before its copy"):
        stream.synchronize()


def test_get_makes_a_device_copy_where_the_order_differs():
    array = cupy.zeros((64, 64), order="F")
    held = gpu.reset_counters().peak_bytes
    array.get(order="A")
    assert gpu.counters.peak_bytes == held
    array.get()
    assert gpu.counters.peak_bytes == held + array.nbytes


def test_counters():
    before, counters = gpu.used_bytes, gpu.reset_counters()
    array = cupy.asarray(np.zeros(100))
    array[:10].get()
    assert not array.any()
    del array
    assert (counters.bytes_to_device, counters.bytes_to_host, counters.round_trips) == (800, 81, 2)
    assert (counters.peak_bytes, gpu.used_bytes) == (before + 1024 + 512, before)


def test_memory_cap(monkeypatch):
    gpu.free_idle_blocks()
    monkeypatch.setattr(gpu, "memory_bytes", gpu.used_bytes + 1024)
    view = cupy.empty(1000, np.uint8)[:1]
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        cupy.empty(1, np.uint8)
    del view
    assert cupy.empty(1024, np.uint8).size == 1024


def test_parts_of_a_block_stay_inside_it_and_do_not_overlap():
    block, offsets = cupy.get_default_memory_pool().malloc(2048), iter([0, 1024, 512, 2048])
    with cupy.cuda.using_allocator(lambda size: block + next(offsets)):
        first, second, _ = cupy.zeros(1024, np.uint8), cupy.zeros(1024, np.uint8), cupy.zeros(512, np.uint8)
        with pytest.raises(KernelFault, match="outside their block"):
            cupy.empty(1, np.uint8)
    assert not second.get().any()
    with pytest.raises(KernelFault, match="given to another array"):
        first.get()
