"""Each suite, end to end at a tiny size."""

from importlib.util import find_spec

import pytest
from sklearn.tree import DecisionTreeClassifier

from benchmarks.generated import Generated
from benchmarks.study import problems
from benchmarks.traffic import bytes_by_step
from tests.tools import require


def test_study_writes_what_each_builder_grew(benchmark_command, tmp_path):
    cases = ("--only", "reference", "depth-4", "depth-full", "higgs-full")
    builders = ("--builders", "gputree-numpy-hist", "scikit-learn", "cuml")
    status, report, text = benchmark_command("study", "--rows", 1000, "--data", tmp_path, *cases, *builders)
    assert status == 0
    results = {(result["problem"], result["builder"]): result for result in report["study"]}
    rows = Generated("reference", 1000).make()
    model = DecisionTreeClassifier(max_depth=12, random_state=0).fit(rows.X, rows.y)
    assert results["reference", "scikit-learn"]["leaves"] == model.get_n_leaves()
    assert results["reference", "scikit-learn"]["score"] == model.score(rows.X_test, rows.y_test)
    assert results["depth-4", "gputree-numpy-hist"]["leaves"] <= 16
    assert "| case | gputree-numpy-hist ~ | scikit-learn |" in text
    assert "| higgs-full | not run: HIGGS.csv.gz was not found |" in text
    if not find_spec("cuml"):
        assert "| cuml | all | not run: cuml is not installed |" in text
    assert len(report["plots"]) == 2
    for name in report["plots"].values():
        assert f"]({name})" in text
        assert (tmp_path / "out" / name).read_bytes().startswith(b"\x89PNG")


def test_every_generated_set_of_the_study_has_its_stated_shape(tmp_path):
    for problem in problems(1000, tmp_path):
        if isinstance(dataset := problem.dataset, Generated):
            assert dataset.make().X.shape == (dataset.rows, dataset.features)


def test_targets_are_all_measured_and_judged(benchmark_command, tmp_path):
    require("lightgbm")
    status, report, text = benchmark_command("targets", "--rows", 1000, "--data", tmp_path)
    assert status == 0
    targets = {target["name"]: target for target in report["targets"]}
    for name, target in targets.items():
        assert target["status"] == ("not run" if name.startswith("real-") else "measured"), target
    seconds = {
        result["builder"]: result["fit_seconds"]
        for result in report["measurements"]
        if (result["dataset"], result["max_depth"]) == ("reference-1000x28x2", 12)
    }
    assert targets["depth-12"]["value"] == seconds["scikit-learn"] / seconds["gputree-numpy"]
    assert text.count("| met |") == sum(target.get("met", False) for target in targets.values())
    assert "these verdicts do not count" in text


def test_traffic_is_counted_for_each_level_and_for_the_move(runner):
    dataset = Generated("reference", 20_000)
    sent = bytes_by_step(runner.folder(dataset), n_workers=2)
    assert list(sent)[:3] == ["before the root", "level 0, 1 nodes", "level 1, 2 nodes"]
    assert sent["level 0, 1 nodes"] > 2 * dataset.features * 256 * 2 * 4
    assert sent["subtrees"] > dataset.rows * dataset.features * 4 / 3


@pytest.fixture
def own_file(tmp_path):
    path = tmp_path / "own.csv"
    path.write_text("size;kind\n" + "1;small\n9;large\n" * 20)
    return ("file", path, "--separator", ";", "--builders", "gputree-numpy")


def test_a_users_file_is_fitted(benchmark_command, own_file):
    status, report, _ = benchmark_command(*own_file, "--target", "kind")
    (result,) = report["study"]
    assert (status, result["rows"], result["leaves"], result["score"]) == (0, 32, 2, 1.0)


def test_a_wrong_column_fails_the_run_and_is_named(benchmark_command, own_file):
    status, _, text = benchmark_command(*own_file, "--target", "knid")
    assert status == 1
    assert "has no column 'knid'; it has ['size', 'kind']" in text


def test_an_unknown_case_is_refused_with_the_known_names(benchmark_command):
    with pytest.raises(SystemExit, match=r"No case is called 'irsi'.* iris,"):
        benchmark_command("targets", "--only", "iris", "irsi")
