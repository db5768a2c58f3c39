"""The package is light to follow."""

import sys
from pathlib import Path

import numpy as np

from gputree import DecisionTreeClassifier
from tests.building import ROOT


def test_a_plain_fit_passes_through_few_files_and_no_sharding_code():
    X = np.random.default_rng(0).normal(size=(3000, 4))
    model, called = DecisionTreeClassifier(backend="numpy", n_jobs=1), set()
    model.fit(X[:10], X[:10, 0] > 0)  # so that no import is counted
    sys.setprofile(lambda frame, *_: called.add(Path(frame.f_code.co_filename)))
    try:
        model.fit(X, X[:, 0] * X[:, 1] > 0)
    finally:
        sys.setprofile(None)
    ours = sorted(
        path.relative_to(ROOT).as_posix() for path in called if path.is_relative_to(ROOT / "gputree")
    )
    assert "gputree/backends/numpy/refine.py" in ours
    assert len(ours) <= 30, ours
    assert not [name for name in ours if "sharded" in name or "pool" in name]
