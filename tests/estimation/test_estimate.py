"""The estimate and the verdict against known truth, and a round of judging."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from support import QUICK, collection, command, contest_of, feature, runs_of, summary_of, table, with_incumbent

import harness
from harness.arrays import owners
from harness.data.dataset import Truth
from harness.estimation.mixed_model import fit_mixed_logit
from harness.review.summary import list_to_judge
from harness.review.verdict import reach_verdict


def test_hidden_truth_never_reaches_the_estimate():
    data = collection(10)
    other = replace(data, truth=Truth(0.0 + (np.arange(len(data)) % 3 == 0)))
    first, second = (contest_of(version, other=feature(data, "semantic")) for version in (data, other))
    assert (first.evaluator.measured("estimated").means == second.evaluator.measured("estimated").means).all()
    assert list_to_judge(first).equals(list_to_judge(second))


def test_the_estimate_counts_unresolved_queries_and_the_bounds_hold():
    data = with_incumbent(table(200)).pooled(4)
    contest = contest_of(data, other=data.features[:, 0])
    gaps = reach_verdict(contest, voided=False).unjudged
    assert gaps.views["estimated"].queries > gaps.views["plain"].queries
    errors = {view: abs(row.difference - gaps.views["true"].difference) for view, row in gaps.views.items()}
    assert errors["estimated"] < 0.03 < errors["plain"] / 5
    better, worse = (
        harness.evaluate(column, data.truth.labels, data.queries, "dcg@10", empty="zero").mean().iloc[0]
        for column in data.features.T[:2]
    )
    assert gaps.dcg_bounds[0] < better - worse < gaps.dcg_bounds[1]


@pytest.mark.parametrize("seed", range(3))
def test_no_verdict_is_wrong_when_the_incumbent_knows_more_than_the_features(seed):
    frame = table(150, 30, seed)
    frame["incumbent"] = frame["label"] + np.random.default_rng(seed).normal(0, 0.4, len(frame))
    contest = contest_of(harness.load(frame).pooled(5), imputed={"unjudged": "impute"})
    assert contest.evaluator.compare("imputed", "incumbent", "true").mean < -0.05
    assert contest.outcome("imputed")[0] in ("worse", "cannot_tell")


@pytest.mark.parametrize(("name", "feature", "depth"), [("mq2008", 25, 5), ("clueweb09", 17, 20)])
def test_pools_that_fool_simple_rules(public, name, feature, depth):
    data = harness.load(public / name, incumbent=feature, pool={"depth": depth})
    contest = contest_of(data, imputed={"objective": "lambdarank", "unjudged": "impute"})
    true = contest.evaluator.compare("imputed", "incumbent", "true").mean
    assert contest.outcome("imputed")[0] == ("better" if true > 0.1 else "cannot_tell")
    assert contest.evaluator.compare("imputed", "incumbent", "plain").mean < 0


def test_only_positives_are_never_estimated():
    frame = table(100)
    data = with_incumbent(frame.assign(label=np.where(frame["label"] > 0, 1, np.nan)))
    contest = contest_of(data, good=data.features[:, 0], bad=data.features[:, 2])
    assert not contest.estimator.is_modelled
    assert [contest.outcome(name)[0] for name in ("good", "bad")] == ["better", "cannot_tell"]


def test_mixed_logit_recovers_slopes_and_intercepts():
    random, queries = np.random.default_rng(0), owners(np.arange(0, 20_001, 100))
    inputs, intercepts = np.column_stack((random.normal(size=20_000), np.ones(20_000))), random.normal(0, 1.5, 200)
    outcomes = random.random(20_000) < expit(inputs @ [0.8, -1] + intercepts[queries])
    fit = fit_mixed_logit(inputs, outcomes, queries, 200, np.array([10, 10.0]))
    fixed = LogisticRegression(C=2.25, max_iter=999).fit(
        np.column_stack((inputs[:, 0], np.eye(200)[queries])), outcomes
    )
    assert fit.slopes[0] == pytest.approx(fixed.coef_[0, 0], abs=0.01)
    assert np.abs(fit.intercepts - fixed.coef_[0, 1:]).mean() < 0.05


def test_recorded_probabilities_estimate_the_number_of_unjudged_documents():
    data = collection(10)
    listed = list_to_judge(contest_of(data, other=feature(data, "semantic")))
    assert len(listed) == 450 and not listed.duplicated(["query", "doc"]).any()
    assert listed.drop(columns="label").merge(data.to_frame())["label"].isna().all()
    assert (1 / listed["probability"]).sum() == pytest.approx(np.isnan(data.labels).sum(), rel=0.3)


def test_a_round_of_judging_settles_what_the_pool_could_not(here, shared_store):
    full = table(150, 30).assign(
        query=lambda rows: "00" + rows["query"].str[1:], incumbent=lambda rows: rows["a"] + 0.5 * rows["c"]
    )
    shallow = full.groupby("query")["incumbent"].rank(ascending=False) <= 3
    full.assign(label=full["label"].where(shallow)).to_csv("data.csv", index=False)
    assert command("hydra/launcher=basic", "data.path=data.csv", "name=s", *QUICK, "judge.budget=900") == 0
    before, scores = summary_of("s")["verdict"], Path(runs_of("s")["incumbent"]["scores"]).parent.parent
    files = {path: path.stat().st_mtime_ns for path in scores.rglob("*")}

    sheet = pd.read_csv("reports/s/to_judge.csv")  # as a spreadsheet would, this drops the ids' leading zeros
    assert list(sheet) == ["item", "query", "doc", "label", "scale", "probability"]
    sheet.assign(label=sheet["doc"].map(full.set_index("doc")["label"])).to_csv(
        "filled.csv", index=False, sep=";", decimal=","
    )
    assert command("report", "s", "judgments=filled.csv") == 0
    after = summary_of("s")["verdict"]
    assert after["unjudged"]["calibrated"] and not before["unjudged"]["calibrated"]
    assert np.ptp(after["interval"]) < np.ptp(before["interval"]) / 1.5 and after["outcome"] == "better"
    scored = [pd.read_parquet(runs_of("s")[name]["scores"])["score"] for name in (after["winner"], "incumbent")]
    winner, incumbent = (harness.evaluate(values, full["label"], full["query"]).mean().iloc[0] for values in scored)
    assert after["interval"][0] < winner - incumbent < after["interval"][1]
    assert files == {path: path.stat().st_mtime_ns for path in scores.rglob("*")}
    assert "Before the latest judgments" in Path("reports/s/report.md").read_text(encoding="utf-8")
    Path("reports/s/to_judge.csv").write_text("an assessor's work")
    assert command("report", "s") == 0 and summary_of("s")["verdict"] == after
    assert [path.read_text() for path in Path("reports/s").glob("to_judge.edited-*")] == ["an assessor's work"]
