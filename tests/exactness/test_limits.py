"""What the reference must leave to rounding: splits exactly at a limit, and exact ties."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest

from gputree.backends import find_leaves
from gputree.problem import Resources
from tests.exactness.growing import grow
from tests.exactness.tasks import CRITERIA, make_task
from tests.reference.task import Task


def in_a_row(y, criterion, **parameters):
    return Task(np.arange(len(y))[:, None], np.array(y)[:, None], criterion, **parameters)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize("weight", [1, 0.1, 1 / 3, 0.7, 1e-7])
def test_a_leaf_may_weigh_exactly_the_least_fraction(criterion, weight, backend):
    task = in_a_row([0, 0, 1, 1], criterion, weights=np.full(4, float(weight)), min_weight_fraction_leaf=0.5)
    assert grow(task, backend).threshold[0] == 1.5


@pytest.mark.parametrize(("criterion", "gain"), [("gini", 0.5), ("entropy", 1), ("squared_error", 0.25)])
def test_a_split_may_gain_exactly_the_least_decrease(criterion, gain):
    task = in_a_row([0, 0, 1, 1], criterion)
    assert grow(task.but(min_impurity_decrease=gain)).n_leaves == 2
    assert grow(task.but(min_impurity_decrease=gain + 1e-12)).n_leaves == 1


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
@pytest.mark.parametrize("scale", [5e-324, 1e-170, 1e149])
def test_targets_at_the_ends_of_float64(criterion, scale, backend):
    tree = grow(in_a_row(np.array([1, 1, 1, 1, 2, 2]) * scale, criterion), backend)
    assert tree.threshold[0] == 3.5
    assert tree.value[1:].ravel().tolist() == [scale, 2 * scale]


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
def test_a_nearly_weightless_row_does_not_draw_the_cut(criterion, backend):
    task = in_a_row(1e8 + np.array([0, 0, 0, 1, 1]), criterion, weights=np.array([1e-20, 1, 1, 1, 1]))
    assert grow(task, backend).threshold[0] == 2.5


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_ties_in_rational_arithmetic_go_to_the_lowest_threshold(criterion):
    def purity(y):
        squares = (np.bincount(y) ** 2).sum() if criterion == "gini" else y.sum() ** 2
        return Fraction(int(squares), len(y))

    ties = 0
    for y in np.random.default_rng(0).integers(0, 3, (400, 9)):
        scores = [purity(y[:cut]) + purity(y[cut:]) for cut in range(1, len(y))]
        if scores.count(max(scores)) > 1:
            ties += 1
            assert grow(in_a_row(y, criterion, max_depth=1)).threshold[0] == scores.index(max(scores)) + 0.5
    assert ties > 30


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("weights", [None, "equal", "wild"])
@pytest.mark.parametrize("direction", [1, -1])
def test_monotonic_predictions_never_step_back_even_by_rounding(criterion, weights, direction):
    task = make_task(19, criterion, columns=("normal", "normal"), noise=2, weights=weights)
    task = task.but(X=(4 * task.X).round(), monotonic_cst=(direction, 0))
    tree = grow(task)
    grid = np.array(list(product(np.arange(-15.0, 15), repeat=2)))
    steps = np.diff(tree.value[find_leaves(tree, grid, Resources()), 0, -1].reshape(30, 30), axis=0)
    assert (steps * direction).min() >= 0 < (steps * direction).max()
