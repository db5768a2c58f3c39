"""scikit-learn's installed tree tests, with our two classes in place of its own."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import sklearn

MODULES = [f"sklearn.tree.tests.{name}" for name in ("test_tree", "test_split", "test_monotonic_tree")]
# The release whose tests DIFFERENCES describes. Others are held to the pass rate alone.
LISTED_RELEASE = "1.9."
PRIVATE_TREE = "Private: it hands tree_ to a Cython function that takes only scikit-learn's own class."
# test: (what its failure says, why that is no fault)
DIFFERENCES = {
    "test_almost_constant_feature": (
        "== 0",
        "Deliberate: values closer than 1e-7 are not merged, so that feature is a real one.",
    ),
    "test_big_input": ("DID NOT RAISE", "Deliberate: values stay float64, so 1e40 is ordinary."),
    "test_missing_value_errors": ("DID NOT RAISE", "Deliberate: NaN is missing in sparse input too."),
    "test_huge_allocations": ("DID NOT RAISE", "Private: max_leaf_nodes reserves no memory here."),
    "test_error": (
        "lengths must match",
        "Private: its input has two faults, and we name the other one first.",
    ),
    "test_sample_weight_invalid": (
        "an entry for each row",
        "Private: a 0-d array of weights is refused as a ValueError, in other words.",
    ),
    "test_pickle": ("'capacity'", "Private: tree_.capacity is the size of a buffer that we do not have."),
    "test_build_pruned_tree_py": ("incorrect type", PRIVATE_TREE),
    "test_build_pruned_tree_infinite_loop": ("incorrect type", PRIVATE_TREE),
}


def test_nine_in_ten_pass_and_each_other_has_its_reason(tmp_path):
    report = tmp_path / "outcomes.json"
    command = [sys.executable, "-m", "pytest", "-q", "--tb=no", "-p", "no:cacheprovider"]
    command += ["-p", "tests.estimators.substitution", f"--outcomes={report}", "--pyargs", *MODULES]
    # Forests and extra trees never fit one of ours.
    command += ["-k", "not Extra and not Forest"]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.returncode in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED), run.stdout + run.stderr
    outcomes = json.loads(report.read_text())
    failures = {test: outcome for test, outcome in outcomes.items() if outcome != "passed"}
    assert len(outcomes) > 100
    assert len(failures) <= len(outcomes) / 10, failures
    if sklearn.__version__.startswith(LISTED_RELEASE):
        assert {test.partition("[")[0] for test in failures} == DIFFERENCES.keys()
        for test, outcome in failures.items():
            assert DIFFERENCES[test.partition("[")[0]][0] in outcome, test
