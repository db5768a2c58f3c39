"""The progress bars of a verbose fit."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from gputree.arrays import Array
from gputree.problem import Settings

Item = TypeVar("Item")


@contextmanager
def level_bar(settings: Settings, verbose: bool) -> Iterator[Callable[[Array], None]]:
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


def batch_bar(batches: Iterable[Item], total: int, verbose: bool) -> Iterable[Item]:
    if not verbose or not total:
        return batches
    from tqdm.auto import tqdm

    return tqdm(batches, total=total, desc="Finishing subtrees", unit="batch")
