import numpy as np
import pytest

from gputree import impurity, information_gain


@pytest.mark.parametrize(
    ("counts", "criterion", "expected"),
    [
        ((5, 5), "entropy", 1),
        ((8, 2), "log_loss", 0.721928),
        ((40, 20), "gini", 4 / 9),
        ((10, 30), "gini", 0.375),
        ((7, 0), "entropy", 0),
        ((0, 0), "gini", 0),
    ],
)
def test_impurity(counts, criterion, expected):
    result = impurity(counts, criterion)
    assert type(result) is float
    assert result == pytest.approx(expected, abs=1e-6)
    assert not np.signbit(result)


@pytest.mark.parametrize(
    ("left", "right", "criterion", "expected"),
    [
        ((40, 20), (10, 30), "gini", 0.083333),
        ((5, 5), (5, 5), "entropy", 0),
        ((8, 2), (2, 8), "gini", 0.18),
        ((8, 2), (2, 8), "entropy", 0.278072),
        ((8, 2), (0, 0), "gini", 0),
    ],
)
def test_information_gain(left, right, criterion, expected):
    assert information_gain(left, right, criterion) == pytest.approx(expected, abs=1e-6)


def test_many_nodes_at_once():
    assert impurity([[5, 5], [3, 0]]).tolist() == [0.5, 0]
    assert information_gain([[5, 0], [1, 1]], [[0, 5], [2, 2]]).tolist() == [0.5, 0]


@pytest.mark.parametrize("counts", [[], 3, [1, -1], [1, np.nan], [np.inf, 1]])
def test_bad_counts_are_refused(counts):
    with pytest.raises(ValueError, match="one count for each class"):
        impurity(counts)


def test_a_bad_criterion_or_unequal_sides_are_refused():
    with pytest.raises(ValueError, match="not 'poisson'"):
        impurity([1, 2], "poisson")
    with pytest.raises(ValueError, match=r"right_counts has shape \(3,\)"):
        information_gain([1, 2], [1, 2, 3])
