"""A call sees one model, wherever in it another thread's refit ends."""

import pickle
import sys
from itertools import count
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import gputree
import gputree.dask

X = pd.DataFrame({"size": [0, 1, 2, 3], "town": list("abcd")})
OTHER = pd.DataFrame({"size": [3, 3, 3, 3, 0], "town": list("0abcd")})
ESTIMATORS = str(Path(gputree.__file__).parent / "estimators"), gputree.dask.estimators.__file__


def saved(model, path):
    model.save(path)
    return path.read_bytes()


CALLS = {
    "predict": lambda model, _: model.predict(X).tolist(),
    "predict_proba": lambda model, _: model.predict_proba(X).tolist(),
    "predict_log_proba": lambda model, _: model.predict_log_proba(X).tolist(),
    "apply": lambda model, _: model.apply(X).tolist(),
    "decision_path": lambda model, _: model.decision_path(X).toarray().tolist(),
    "explain": lambda model, _: repr(model.explain({"size": 3, "town": "b"})),
    "score": lambda model, _: model.score(X, [0, 0, 1, 1]),
    "prune": lambda model, _: model.prune(0).predict(X).tolist(),
    "save": saved,
    "pickle": lambda model, _: pickle.loads(pickle.dumps(model)).predict(X).tolist(),
    "export": lambda model, _: gputree.export_text(model),
}


def assert_sees_one_model(estimator, call):
    """Lets the refit end at each of the call's steps in turn, which real threads do only by chance."""
    first, second = estimator().fit(X, [0, 0, 1, 1]), estimator().fit(OTHER, [5, 6, 7, 8, 8])
    expected, seen = [call(first), call(second)], set()
    assert expected[0] != expected[1]
    for moment in count():
        model, steps = estimator()._set_fitted(first._fitted), count()

        def refit(frame, event, _, model=model, steps=steps, moment=moment):
            ours = frame.f_code.co_filename.startswith(ESTIMATORS)
            if ours and event in ("call", "return") and next(steps) == moment:
                model._set_fitted(second._fitted)

        sys.setprofile(refit)
        try:
            result = call(model)
        finally:
            sys.setprofile(None)
        seen.add(expected.index(result))
        if next(steps) <= moment:
            break
    assert seen == {0, 1}


@pytest.mark.parametrize("name", CALLS)
def test_a_classifier(name, tmp_path):
    assert_sees_one_model(gputree.DecisionTreeClassifier, lambda model: CALLS[name](model, tmp_path / "m"))


def test_a_regressor():
    assert_sees_one_model(gputree.DecisionTreeRegressor, lambda model: model.predict(X).tolist())


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_lazy_results(method, monkeypatch):
    # Building the graph is slow, and the parameters' checks are most of its steps.
    monkeypatch.setattr("gputree.estimators.loading.check_parameters", lambda model: None)
    rows = dd.from_pandas(X, npartitions=1)

    def call(model):
        lazy = getattr(model, method)(rows)
        sys.setprofile(None)
        return np.asarray(lazy.compute(scheduler="sync")).tolist()

    assert_sees_one_model(gputree.dask.DecisionTreeClassifier, call)
