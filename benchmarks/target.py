"""A target: a bound on one figure, and how to measure that figure."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from benchmarks.case import Case
from benchmarks.runner import Runner, attempt
from benchmarks.units import readable


class Figure(NamedTuple):
    value: float
    detail: str = ""  # the measurements that it comes from


class Bound(NamedTuple):
    lower: bool
    value: float
    unit: str  # "ratio", "seconds" or "bytes"


def at_least(value: float, unit: str = "ratio") -> Bound:
    return Bound(True, value, unit)


def at_most(value: float, unit: str = "ratio") -> Bound:
    return Bound(False, value, unit)


@dataclass(frozen=True)
class Target:
    name: str
    what: str
    bound: Bound
    measure: Callable[[Runner], Figure]

    def check(self, runner: Runner) -> dict:
        def judge():
            value, detail = self.measure(runner)
            met = value >= self.bound.value if self.bound.lower else value <= self.bound.value
            return {"value": value, "detail": detail, "met": bool(met)}

        return {"name": self.name, "what": self.what, "bound": self.bound._asdict(), **attempt(judge)}


def quotient(over: float, under: float, unit: str = "seconds") -> Figure:
    return Figure(over / under, f"{readable(over, unit)} / {readable(under, unit)}")


def figure_of(case: Case, key: str = "fit_seconds") -> Callable[[Runner], Figure]:
    return lambda runner: Figure(runner.measure(case)[key])


def ratio_of(over: Case, under: Case, key: str = "fit_seconds") -> Callable[[Runner], Figure]:
    unit = key.rpartition("_")[2]
    return lambda runner: quotient(runner.measure(over)[key], runner.measure(under)[key], unit)
