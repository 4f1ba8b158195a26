"""Each flag with a case that should raise it and one that should not, and the verdict against known truth."""

from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from support import QUICK, command, configure, runs_of, summary_of, table, train

import harness
from harness.arrays import owners
from harness.audits.flags.finding import AUDITS
from harness.audits.judging import choose_to_judge
from harness.audits.mixed_logit import fit_mixed_logit
from harness.audits.standing import Standing
from harness.audits.verdict import decide
from harness.config import FlagCode
from harness.data.assemble import hide_outside_pool
from harness.records.run import RunOutput, RunRecord
from harness.sweep.reviewing import gather

FAST = {"rounds": 40, "learning_rate": 0.2}


@pytest.fixture(autouse=True)
def scratch(here):
    """`review` stores runs in the current folder."""


def review(data, /, config=None, **runs):
    """The standing of the incumbent and of runs given as training keys or as scores."""
    outputs = {}
    for name, run in ({"incumbent": data.column("incumbent")} | runs).items():
        given = RunRecord(name, "baseline" if name == "incumbent" else "imported", data.fingerprint)
        is_keys = isinstance(run, dict)
        outputs[name] = (
            train(data, **{"ranker": FAST} | run)
            if is_keys
            else RunOutput(given, {"rows": np.arange(len(data)), "score": run})
        )
    folder = Path(mkdtemp(dir="."))
    stored = [output.save(folder / name, data) for name, output in outputs.items()]
    names = {run.record.id: (run.folder.name,) * 2 for run in stored}
    return Standing(gather(configure(**config or {}), data, stored, names))


def raised(code, standing):
    finding = AUDITS[code](standing)
    return finding.runs if finding.status == "raised" else finding.status


def collection(depth, seed=0, queries=150):
    return harness.load(simulator={"queries": queries, "seed": seed}, pool={"depth": depth})


def judged_at_random(share, seed=0):
    data = collection(1000, seed)
    labels = data.rows["label"].where(np.random.default_rng(seed).random(len(data)) < share)
    return replace(data, rows=data.rows.assign(label=labels))


def semantic(data):
    return data.features[:, data.feature_names.index("semantic")].astype(float)


def plain(frame):
    return harness.load(frame.assign(incumbent=frame["b"]))


def test_every_flag_has_an_audit():
    assert set(AUDITS) == set(FlagCode.__args__)


def test_complete_labels_cannot_show_judgment_bias():
    standing = review(collection(1000), other=semantic(collection(1000)))
    assert {raised(code, standing) for code in ("low_coverage", "pool_bias", "imitation", "verdict_flips")} == {
        "not_assessable"
    }


@pytest.mark.parametrize("seed", range(4))
def test_pool_bias_follows_how_the_judgments_were_chosen(seed):
    pooled, random = collection(10, seed), judged_at_random(0.25, seed)
    assert raised("pool_bias", review(pooled, other=semantic(pooled))) == ["other"]
    assert raised("pool_bias", review(random, other=semantic(random))) == "clear"


def test_pool_bias_needs_no_incumbent_and_is_not_fooled_by_list_length():
    for data, status in ((collection(10), "raised"), (judged_at_random(0.25), "clear")):
        standing = review(data, other=semantic(data))
        blind = replace(standing.evidence.collection, data=replace(data, rows=data.rows.drop(columns="incumbent")))
        assert AUDITS["pool_bias"](Standing(replace(standing.evidence, collection=blind))).status == status
    frame = table(80, 20).assign(c=lambda rows: rows.index // 20)  # a feature of the query predicts its judged share
    frame["label"] = frame["label"].where(np.random.default_rng(0).random(len(frame)) < frame["c"] / 80)
    assert raised("pool_bias", review(plain(frame))) == "clear"


def test_coverage_imitation_and_flips_on_a_shallow_pool():
    data = collection(10)
    standing = review(data, naive={"objective": "lambdarank", "unjudged": "negative"}, careful={"unjudged": "exclude"})
    assert set(raised("low_coverage", standing)) & {"careful", "incumbent"} == {"careful"}
    assert raised("imitation", standing) == ["naive"]
    assert {"naive", "careful"} <= set(raised("verdict_flips", standing))
    assert standing.winner == "careful"
    nearly = review(judged_at_random(0.95), naive={"unjudged": "negative"})
    assert {raised(code, nearly) for code in ("low_coverage", "imitation", "verdict_flips")} == {"clear"}


def test_leave_out_uniques():
    data = collection(10)
    standing = review(data, {"judge": {"contributors": ["incumbent", "twin"]}}, twin=data.column("incumbent"))
    assert AUDITS["pool_bias"](standing).evidence["leave_out_uniques"]["twin"]["loses"] == 0
    alone = review(data, {"judge": {"contributors": ["incumbent"]}})
    assert AUDITS["pool_bias"](alone).evidence["leave_out_uniques"]["incumbent"]["loses"] == pytest.approx(
        alone.evidence.table().means[0]
    )


def test_tied_scores():
    data = plain(table())
    assert raised("tied_scores", review(data, constant=np.zeros(len(data)), fine=data.features[:, 0])) == ["constant"]
    assert raised("tied_scores", review(data, fine=data.features[:, 0])) == "clear"


@pytest.mark.parametrize(("queries", "status"), [(30, ["other"]), (3000, "clear")])
def test_underpowered(queries, status):
    data = plain(table(queries))
    assert raised("underpowered", review(data, other=data.features[:, 1] + 0.3 * data.features[:, 2])) == status


def test_tie_waste():
    data = plain(table(60, 30).assign(label=lambda rows: (rows["label"] > 1) * 1))
    standing = review(data, **{ties: {"objective": "ranknet", "ties": ties} for ties in ("skip", "soft", "random")})
    assert raised("tie_waste", standing) == ["soft", "random"]
    spreads = {name: found["tie_spread"] for name, found in AUDITS["tie_waste"](standing).evidence.items()}
    assert spreads["soft"] < spreads["skip"]


def test_query_dominance():
    giants = table(4, 200, seed=1).assign(query=lambda rows: "long" + rows["query"])
    runs = {weighting: {"objective": "ranknet", "weighting": weighting} for weighting in ("none", "query")}
    assert raised("query_dominance", review(plain(pd.concat([table(60), giants])), **runs)) == ["none"]


def test_surrogate_gap():
    """Whole queries get labels that no feature explains, so squared error soon overfits while the order improves."""
    frame = table(150, 20)
    random, query = np.random.default_rng(0), frame.index // 20
    frame = frame.assign(
        c=random.normal(size=150)[query], label=frame["label"] + 25 * random.integers(0, 2, 150)[query]
    )
    keys = {
        "objective": "mse",
        "ranker": {"recipe": "stock", "rounds": 80, "patience": None},
        "eval": {"metric": "pair_accuracy"},
    }
    assert raised("surrogate_gap", review(plain(frame), {"eval": keys["eval"]}, mse=keys)) == ["mse"]
    assert raised("surrogate_gap", review(plain(table(150, 20)), {"eval": keys["eval"]}, mse=keys)) == "clear"


def test_hidden_truth_never_reaches_the_estimate():
    data = collection(10)
    other = replace(data, rows=data.rows.assign(truth=0.0 + (data.rows.index % 3 == 0)))
    first, second = (review(version, other=semantic(data)) for version in (data, other))
    assert (first.evidence.estimated().means == second.evidence.estimated().means).all()
    assert choose_to_judge(first).equals(choose_to_judge(second))


def test_the_estimate_counts_unresolved_queries_and_the_bounds_hold():
    data = hide_outside_pool(plain(table(200)), 4)
    standing = review(data, other=data.features[:, 0])
    gaps = decide(standing, leaked=False)["unjudged"]
    assert gaps["views"]["estimated"]["queries"] > gaps["views"]["plain"]["queries"]
    errors = {view: abs(row["difference"] - gaps["views"]["true"]["difference"]) for view, row in gaps["views"].items()}
    assert errors["estimated"] < 0.03 < errors["plain"] / 5
    better, worse = (
        harness.evaluate(column, data.column("truth"), data.queries, "dcg@10", empty="zero").mean().iloc[0]
        for column in data.features.T[:2]
    )
    assert gaps["dcg_bounds"][0] < better - worse < gaps["dcg_bounds"][1]


@pytest.mark.parametrize("seed", range(3))
def test_no_verdict_is_wrong_when_the_incumbent_knows_more_than_the_features(seed):
    frame = table(150, 30, seed)
    frame["incumbent"] = frame["label"] + np.random.default_rng(seed).normal(0, 0.4, len(frame))
    standing = review(hide_outside_pool(harness.load(frame), 5), imputed={"unjudged": "impute"})
    assert standing.evidence.table("true").means @ standing.lead("imputed") < -0.05
    assert standing.outcome("imputed")[0] in ("worse", "cannot_tell")


@pytest.mark.parametrize(("name", "feature", "depth"), [("mq2008", 25, 5), ("clueweb09", 17, 20)])
def test_pools_that_fool_simple_rules(public, name, feature, depth):
    data = harness.load(public / name, incumbent=feature, pool={"depth": depth})
    standing = review(data, imputed={"objective": "lambdarank", "unjudged": "impute"})
    true = standing.evidence.table("true").means @ standing.lead("imputed")
    assert standing.outcome("imputed")[0] == ("better" if true > 0.1 else "cannot_tell")
    assert standing.evidence.table().means @ standing.lead("imputed") < 0


def test_only_positives_are_never_estimated():
    frame = table(100)
    data = plain(frame.assign(label=np.where(frame["label"] > 0, 1, np.nan)))
    standing = review(data, good=data.features[:, 0], bad=data.features[:, 2])
    assert standing.evidence.relevance is None
    assert [standing.outcome(name)[0] for name in ("good", "bad")] == ["better", "cannot_tell"]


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
    listed = choose_to_judge(review(data, other=semantic(data)))
    assert len(listed) == 450 and not listed.duplicated(["query", "doc"]).any()
    assert listed.merge(data.to_frame())["label"].isna().all()
    assert (1 / listed["probability"]).sum() == pytest.approx(np.isnan(data.labels).sum(), rel=0.3)


def test_a_round_of_judging_settles_what_the_pool_could_not(shared_store):
    full = table(150, 30).assign(
        query=lambda rows: "00" + rows["query"].str[1:], incumbent=lambda rows: rows["a"] + 0.5 * rows["c"]
    )
    shallow = full.groupby("query")["incumbent"].rank(ascending=False) <= 3
    full.assign(label=full["label"].where(shallow)).to_csv("data.csv", index=False)
    assert command("hydra/launcher=basic", "data.path=data.csv", "name=s", *QUICK, "judge.budget=900") == 0
    before, scores = summary_of("s")["verdict"], Path(runs_of("s")["incumbent"]["scores"]).parent.parent
    files = {path: path.stat().st_mtime_ns for path in scores.rglob("*")}

    sheet = pd.read_csv("reports/s/to_judge.csv")  # as a spreadsheet would, this drops the ids' leading zeros
    assert list(sheet) == ["item", "query", "doc", "label", "probability"]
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
