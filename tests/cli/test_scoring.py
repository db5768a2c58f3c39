import re
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

import gputree
from gputree.cli import scoring
from gputree.cli.target import Target
from tests.cli.tables import write, write_columns


def target(values, task="classification"):
    return Target("y", task, np.asarray(values), "")


def test_folds_test_each_row_once_and_share_a_rare_class():
    labels = np.array(["common"] * 95 + ["rare"] * 5, object)
    _, splits = scoring.make_splits(target(labels), "auto", seed=0)
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(100))
    for fit, test in splits:
        assert sorted([*fit, *test]) == list(range(100))
        assert list(labels[test]).count("rare") == 1


@pytest.mark.parametrize(
    ("rows", "fitted", "tested"), [(100_001, 20_000, 20_000), (2_000_000, 40_000, 20_000)]
)
def test_a_large_file_is_scored_by_one_small_fit_that_is_stated(rows, fitted, tested):
    description, [(fit, test)] = scoring.make_splits(target(np.zeros(rows)), "auto", seed=0)
    assert (len(fit), len(test), len(np.union1d(fit, test))) == (fitted, tested, fitted + tested)
    assert f"{tested:,} held-out rows" in description
    assert f"a sample of only {fitted:,}" in description
    # Files are often sorted, so both come from all over.
    assert [fit.mean(), test.mean()] == pytest.approx([rows / 2] * 2, rel=0.02)


@pytest.mark.parametrize("method", ["cv", "holdout", "sample"])
@pytest.mark.parametrize(("signal", "low", "high"), [(False, 0.35, 0.65), (True, 0.95, 1)])
def test_the_score_is_of_unseen_rows(command, method, signal, low, high):
    rng = np.random.default_rng(0)
    x = rng.random(500)
    write_columns(x=x, y=(x if signal else rng.random(500)) > 0.5)
    out = command.ok("fit t.csv --target y --out m --score", method).out
    assert low <= float(re.search(r"\n  accuracy +(\S+)", out)[1]) <= high
    assert gputree.load("m").tree_.n_node_samples[0] == 500


def test_measures_agree_with_scikit_learn():
    truth, predicted = np.random.default_rng(0).choice([0, 1, 5], (2, 300), p=[0.7, 0.2, 0.1])
    expected = {
        "classification": [metrics.accuracy_score, metrics.balanced_accuracy_score],
        "regression": [metrics.r2_score, metrics.mean_absolute_error, metrics.root_mean_squared_error],
    }
    for task, functions in expected.items():
        found = scoring.measures(scoring.Score("", truth, predicted), target(truth, task))
        values = [function(truth, predicted) for function in functions]
        assert [float(value) for _, value, _ in found] == pytest.approx(values, abs=6e-4)


def test_too_few_rows_give_a_model_but_no_score(command):
    out = command.ok("fit --target y --out m", write("x,y\n1,a\n")).out
    assert "No score" in out
    assert list(gputree.load("m").classes_) == ["a"]


def test_a_fold_that_cannot_be_fitted_costs_only_the_score(command):
    out = command.ok(
        "fit --target y --out m --criterion poisson", write("x,y\n" + "1,0\n" * 11 + "2,1\n")
    ).out
    assert "No score, as a fit on part of the rows failed" in out
    assert gputree.load("m").tree_.value[0, 0, 0] == pytest.approx(1 / 12)


def test_an_interrupted_score_leaves_the_model_saved(command, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(scoring, "make_splits", interrupt)
    assert command.run("fit --target y --out m", write()).status == 130
    assert gputree.load(Path("m")).tree_.n_node_samples[0] == 24
