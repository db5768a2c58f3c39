"""The comparison study: every builder on the same data sets."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.case import Case
from benchmarks.files import real_sets
from benchmarks.generated import Generated
from benchmarks.rows import Dataset
from benchmarks.runner import Runner, attempt

# Histograms grow with features x classes x nodes. At depth 12 some peers need tens of GB for the wide cases.
WIDE_DEPTH = 8


@dataclass(frozen=True)
class Problem:
    name: str
    dataset: Dataset
    max_depth: int | None = 12
    headline: bool = False  # gets more repeats, and a cold start
    curve: str | None = None  # "rows", "features", "classes" or "depth"

    def case(self, builder: str, on_device: bool = False) -> Case:
        repeat_seconds = 20.0 if self.headline else 3.0
        return Case(builder, self.dataset, self.max_depth, on_device, self.headline, repeat_seconds)


def problems(rows: int, data: Path) -> list[Problem]:
    """The reference set has `rows` rows, and the other generated sets a tenth or less."""
    tenth = rows // 10
    reference = partial(Generated, "reference")
    return [
        Problem("reference", reference(rows), headline=True, curve="rows"),
        Problem("regression", Generated("regression", tenth)),
        Problem("weighted", Generated("weighted", tenth)),
        Problem("rare-tail", Generated("rare-tail", tenth)),
        Problem("noise", Generated("noise", tenth)),
        Problem("one-feature", Generated("wave", rows, features=1)),
        *(
            Problem(name, file, WIDE_DEPTH if name == "fashion" else 12)
            for name, file in real_sets(data).items()
        ),
        *(Problem(f"rows-{n}", reference(n), curve="rows") for n in (rows // 100, tenth)),
        *(
            Problem(f"features-{n}", reference(rows // 50, features=n), WIDE_DEPTH, curve="features")
            for n in (8, 28, 150, 784)
        ),
        *(
            Problem(f"classes-{n}", reference(rows // 20, classes=n), WIDE_DEPTH, curve="classes")
            for n in (2, 10, 100)
        ),
        *(Problem(f"depth-{n or 'full'}", reference(tenth), n, curve="depth") for n in (4, 8, 12, None)),
    ]


def run_study(runner: Runner, chosen: list[Problem], builders: list[str]) -> list[dict]:
    return [
        {
            "problem": problem.name,
            "builder": builder,
            "max_depth": problem.max_depth,
            "curve": problem.curve,
            **attempt(partial(runner.measure, problem.case(builder))),
        }
        for problem in chosen
        for builder in builders
    ]
