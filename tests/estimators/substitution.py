"""A pytest plugin that runs scikit-learn's installed tree tests on our estimators.

It writes the outcome of each test that fits one of ours to the JSON file named by --outcomes.
"""

import json
from pathlib import Path

import pytest
import sklearn.ensemble  # first, so that forests keep scikit-learn's own trees
import sklearn.tree

import gputree
from gputree.estimators import parameters

_criteria_fitted = []
_outcomes = {}


def pytest_addoption(parser):
    parser.addoption("--outcomes", type=Path)


def pytest_configure():
    sklearn.tree.DecisionTreeClassifier = gputree.DecisionTreeClassifier
    sklearn.tree.DecisionTreeRegressor = gputree.DecisionTreeRegressor
    check = parameters.check_parameters

    def note_and_check(model):
        _criteria_fitted.append(model.criterion)
        check(model)

    parameters.check_parameters = note_and_check


def pytest_collection_modifyitems(items):
    # A test that loops over the criteria then still covers the others.
    for module in {item.module for item in items if hasattr(item.module, "REG_CRITERIONS")}:
        module.REG_CRITERIONS = tuple(name for name in module.REG_CRITERIONS if name != "absolute_error")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.when == "call" and _criteria_fitted and "absolute_error" not in _criteria_fitted:
        _outcomes[item.name] = report.outcome if call.excinfo is None else call.excinfo.exconly()[:300]
    _criteria_fitted.clear()
    return report


def pytest_sessionfinish(session):
    session.config.getoption("outcomes").write_text(json.dumps(_outcomes))
