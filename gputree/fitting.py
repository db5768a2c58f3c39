"""Runs the builder, or prediction, on the backend that was asked for."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from gputree.arrays import AnyArray, Array
from gputree.backends import to_host
from gputree.backends.interface import Backend
from gputree.backends.numpy import backend as numpy_backend
from gputree.backends.numpy import predict as numpy_predict
from gputree.builder.growth import Level, grow
from gputree.problem import Data, Resources, Settings
from gputree.tree import Tree


def grow_tree(data: Data, settings: Settings, resources: Resources) -> Tree:
    with (
        open_backend(data, settings, resources) as (backend, n_rows),
        _progress(settings, resources.verbose) as on_level,
    ):
        return grow(backend, settings, Level.root(n_rows, settings.seed), on_level=on_level)


def find_leaves(tree: Tree, X: AnyArray, resources: Resources) -> AnyArray:
    """The leaf of each row: on the device if X is there and the backend is CUDA, else on the host."""
    if resources.backend == "cuda":
        from gputree.backends.cuda import predict as cuda_predict

        return cuda_predict.find_leaves(tree, X)
    return numpy_predict.find_leaves(tree, to_host(X), resources.threads)


def open_backend(
    data: Data, settings: Settings, resources: Resources
) -> AbstractContextManager[tuple[Backend, int]]:
    """A backend whose one node holds the rows of positive weight, and how many those are."""
    if resources.backend == "cuda":
        from gputree.backends.cuda import backend as cuda_backend

        return cuda_backend.open_backend(data, settings)
    weights = None if data.weights is None else to_host(data.weights)
    on_host = Data(to_host(data.X), to_host(data.targets), weights)
    return numpy_backend.open_backend(on_host, settings, resources.threads)


@contextmanager
def _progress(settings: Settings, verbose: bool) -> Iterator[Callable[[Array], None]]:
    if not verbose:
        yield lambda count: None
        return
    from tqdm.auto import tqdm

    total = None if settings.max_depth is None else settings.max_depth + 1
    with tqdm(total=total, desc="Growing", unit="level") as bar:

        def on_level(count: Array) -> None:
            bar.set_postfix_str(f"{len(count):,} nodes, {count.sum():,} rows", refresh=False)
            bar.update()

        yield on_level
        bar.total = bar.n
