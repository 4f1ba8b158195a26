"""A stored run is reused only by code that would train the same model."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support import ROOT, configure, table, train

import harness
from harness.metrics.definitions import METRICS
from harness.objectives.loss import LOSSES
from harness.records.run import library_versions
from harness.training.cell import resolve
from harness.training.identity import TRAINING_VERSION, study_key
from harness.training.runner import new_record, run_cell

STORED = ROOT / "tests/training/scores.json"
CASES = {
    **{f"linear {loss}": {"ranker": "linear", "objective": loss} for loss in LOSSES if loss != "builtin"},
    **{f"linear {policy}": {"ranker": "linear", "unjudged": policy} for policy in ("negative", "downweight")},
    **{f"linear {ties}": {"ranker": "linear", "objective": "ranknet", "ties": ties} for ties in ("soft", "random")},
    **{f"linear {pairs}": {"ranker": "linear", "pairs": pairs} for pairs in ("all", "per_doc", "per_query", "hard")},
    **{
        f"{ranker} {loss} {policy}": {"ranker": ranker, "objective": loss, "unjudged": policy}
        for ranker in ("lightgbm", "xgboost")
        for loss, policy in (("blend", "cautious"), ("mse", "impute"), ("builtin", "exclude"))
    },
}


def first_scores(ranker, **keys):
    frame = table(30)
    data = harness.load(frame.assign(label=frame["label"].where(frame["c"] < 1)))
    run = train(data, ranker={"name": ranker, "rounds": 3}, split={"folds": 1}, **{"unjudged": "exclude"} | keys)
    return [*run.scores[:5].round(5), round(run.scores.std(), 5)]


@pytest.mark.parametrize("case", json.loads(STORED.read_text())["scores"] if STORED.exists() else [])
def test_this_training_version_gives_the_scores_that_it_gave(case):
    """If this fails for a change that you meant, raise TRAINING_VERSION and run this file as a script."""
    stored = json.loads(STORED.read_text())
    if (library := case.split()[0]) != "linear" and stored["libraries"][library] != library_versions()[library]:
        pytest.skip(f"The scores are from another version of {library}, which is a part of a run's identity too")
    assert stored["training_version"] == TRAINING_VERSION
    np.testing.assert_allclose(first_scores(**CASES[case]), stored["scores"][case], atol=2e-4)


def test_a_new_metric_retires_no_study(monkeypatch):
    data = harness.load(table())
    before = study_key(configure(), data)
    monkeypatch.setitem(METRICS, "f1", METRICS["recall"])
    assert study_key(configure(), data) == before != study_key(configure(eval={"metric": "f1"}), data)


@pytest.mark.parametrize(
    ("library", "version", "is_named"),
    [("python", "{}.{}.99", False), ("ltr-harness", "9.9", False), ("python", "3.99.0", True), ("numba", "0.1", True)],
)
def test_a_worker_names_only_the_versions_that_matter(library, version, is_named):
    data, config = harness.load(table()), configure(ranker={"name": "linear", "rounds": 2})
    record = new_record(resolve(config, data), data)
    theirs = record.versions | {library: version.format(*record.versions["python"].split("."))}
    error = run_cell(config, replace(record, versions=theirs), data, 1).record.error
    assert f"the sweep has {library} {version[:4]}" in error if is_named else error is None


if __name__ == "__main__":
    if STORED.exists() and json.loads(STORED.read_text())["training_version"] == TRAINING_VERSION:
        raise SystemExit("Raise TRAINING_VERSION first.")
    libraries = {name: library_versions()[name] for name in ("lightgbm", "xgboost")}
    rows = ",\n".join(f"{json.dumps(case)}: {json.dumps(first_scores(**keys))}" for case, keys in CASES.items())
    head = f'"training_version": {TRAINING_VERSION}, "libraries": {json.dumps(libraries)}'
    STORED.write_text(f'{{{head}, "scores": {{\n{rows}\n}}}}\n')
