"""The progress bars of a verbose fit."""

from collections.abc import Iterable, Iterator

from gputree.arrays import Array
from gputree.model.tree import Tree


class Progress:
    def __init__(self, max_depth: int | None) -> None:
        from tqdm.auto import tqdm

        self._bar = tqdm(total=None if max_depth is None else max_depth + 1, desc="Growing", unit="level")

    def level(self, n_rows: Array) -> None:
        self._bar.set_postfix_str(f"{len(n_rows):,} nodes, {n_rows.sum():,} rows", refresh=False)
        self._bar.update()

    def rows(self, total: int, in_leaves: int) -> None:
        """For a backend that does not go level by level."""
        self._bar.total, self._bar.unit = total, "row"
        self._bar.update(in_leaves - self._bar.n)

    def subtrees(self, finished: Iterable[tuple[Array, Tree]], total: int) -> Iterator[tuple[Array, Tree]]:
        self.close()
        self._bar = type(self._bar)(total=total, desc="Finishing subtrees", unit="subtree")
        for roots, grown in finished:
            self._bar.update(len(roots))
            yield roots, grown

    def close(self) -> None:
        self._bar.total = self._bar.n
        self._bar.close()
