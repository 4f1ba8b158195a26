"""The first screen says what to do, and nothing in a review contradicts it."""

import re

import numpy as np
import pandas as pd
import pytest
from support import command, configure, scored, table, with_incumbent

import harness
from harness.records.study import AskedCell, History
from harness.report import figures, leaderboard, tables
from harness.report.pages import markdown
from harness.review.decision import GATES, failing
from harness.review.summary import review

ACTIONS = {
    "better": {"ship"},
    "worse": {"keep"},
    "equivalent": {"either"},
    "cannot_tell": {"judge", "more_queries", "fix_data"},
}


def simulated(seed):
    """A few runs of any quality, on any number of queries, which may be related, pooled or marked."""
    random = np.random.default_rng(seed)
    frame = table(int(random.choice([4, 7, 12, 25, 60, 200])), 14, seed).assign(user=lambda rows: rows.index // 28)
    signal, shared = frame["a"] + 0.7 * frame["b"], random.normal(size=len(frame))
    runs = {
        f"run {number}": signal * (1 + random.choice([-0.6, 0, 0, 0.1, 1]))
        + shared
        + random.choice([0, 0.05, 0.6]) * random.normal(size=len(frame))
        for number in range(random.integers(2, 6))
    }
    pooled = runs["run 0"].groupby(frame["query"]).rank(ascending=False) <= random.choice([5, 10, 14, 14])
    only_positives = random.random() < 0.15
    labels = frame["label"].where(pooled & ((frame["label"] > 0) | (not only_positives)))
    settings = {"data.only_positives": bool(only_positives)} | ({"data.columns.group": "user"} if seed % 3 == 0 else {})
    return harness.compare(frame.assign(label=labels), runs, settings).summary


@pytest.fixture(scope="module")
def summaries():
    return [simulated(seed) for seed in range(120)]


def test_the_simulations_reach_every_outcome(summaries):
    assert {summary.decision.action for summary in summaries} == {"ship", "keep", "either", "judge", "more_queries"}


def test_every_claim_follows_from_the_one_comparison(summaries):
    for summary in summaries:
        verdict, (low, high) = summary.verdict, summary.verdict.interval
        assert summary.decision.action in ACTIONS[verdict.outcome]
        assert (summary.winner.against_baseline.interval, summary.winner.against_winner) == (verdict.interval, None)
        assert (verdict.baseline in verdict.indistinguishable) == (verdict.outcome in ("cannot_tell", "equivalent"))
        excludes_zero = low > 0 or high < 0
        assert excludes_zero == (verdict.outcome in ("better", "worse")) or verdict.reason == "unjudged"
        assert not excludes_zero or verdict.p_value <= 0.05
        assert (verdict.wins is None) == (verdict.view == "estimated") and verdict.view == summary.view
        if verdict.unjudged:
            assert verdict.unjudged.views[verdict.view].interval == verdict.interval
        if summary.decision.action == "more_queries":
            assert f"{verdict.more_units:,} more" in summary.decision.text and verdict.more_units > 0
            assert ("groups" in summary.decision.text) == (verdict.units < verdict.queries)
        gates = failing(summary, GATES)
        assert ("not_better" in gates) == (summary.decision.action != "ship")
        assert ("worse" in gates) == (summary.decision.action == "keep")
        assert (
            "may_be_worse" in gates if low < -0.01 else verdict.outcome == "cannot_tell" or "may_be_worse" not in gates
        )


def test_the_page_opens_briefly_and_gives_the_difference_one_name_and_one_interval(summaries):
    for summary in summaries:
        page, verdict = markdown(summary), summary.verdict
        opening, _, rest = page.partition("\n|")
        assert len(opening.split()) <= 150 and len(re.findall("^- ", opening, re.MULTILINE)) <= 3
        assert f"**{summary.decision.text}**" in opening and opening.count("![") == 1
        ((name, difference, interval),) = re.findall(
            r"difference in (.+?), .* is (\S+) \(95% interval (.+?)\)", opening
        )
        headings, _, first_row = ([cell.strip() for cell in line.split("|")] for line in rest.splitlines()[:3])
        assert headings[1] == name == ("estimated ndcg@10" if verdict.view == "estimated" else "ndcg@10")
        assert first_row[1].startswith(f"`{verdict.winner}`") and first_row[3] == f"{difference} ({interval})"
        assert float(first_row[2]) == pytest.approx(summary.winner.metrics[summary.deciding_key], abs=6e-4)
        assert ("**winner**" in page) == (verdict.outcome == "better")
        assert not re.search(f"cannot be told from.*: .*`{verdict.baseline}`", page)
        assert ("is ahead on" in page) == (verdict.view == "plain")
        assert tables.runs(summary)["name"][0] == verdict.winner


def test_the_queries_asked_for_usually_settle_it():
    def compare(queries, seed):
        frame = table(queries, seed=seed)
        return harness.compare(
            frame.assign(new=frame["b"] + 0.12 * frame["a"] + 0.4 * frame["c"]), ["b", "new"]
        ).verdict

    unsettled = [verdict for verdict in (compare(60, seed) for seed in range(12)) if verdict.outcome == "cannot_tell"]
    later = [compare(60 + verdict.more_units, 100 + seed).outcome for seed, verdict in enumerate(unsettled)]
    assert len(later) >= 6 and later.count("cannot_tell") <= len(later) / 2


def test_each_axis_gets_the_winners_value_and_how_the_others_fare():
    data, runs, requests = with_incumbent(table(150)), [], []
    for features in ("a+b", "c"):
        for ties in ("skip", "soft"):
            keys = {"ranker": "linear", "objective": "mse", "ties": ties, "data": {"features": features.split("+")}}
            runs.append(scored(data, None, keys))
            requests.append(AskedCell({"ties": ties, "data.features": features}, runs[-1].record.id))
    runs = [scored(data, "incumbent", data.incumbent.given), runs[0], runs[2]]
    summary = review(data, runs, configure(), history=History(requests=requests))
    assert [(each.axis, each.value, each.worse) for each in summary.recommendations] == [
        ("ties", None, ()),
        ("data.features", "a+b", ("c",)),
    ]
    assert "| `data.features` | `a+b` | Worse: `c` (-0." in markdown(summary)


def test_a_segment_that_the_winner_harms_is_a_caution():
    frame = table(200).assign(market=lambda rows: np.where(rows.index < 360, "fr", "de"))
    new = np.where(frame["market"] == "fr", frame["c"], frame["label"])
    summary = harness.compare(frame, {"old": "a", "new": new}, {"data.columns.segment": "market"}).summary
    assert summary.decision.action == "ship"
    assert re.fullmatch(r"`new` is worse on the \d+ queries with segment `fr`\.", summary.cautions[0])


def test_a_run_keeps_one_colour_in_all_figures():
    frame = table(60)
    runs = {f"run{number}": frame["b"] + number * frame["a"] / 4 for number in range(8)}
    summary = harness.compare(frame.assign(label=frame["label"].where(frame["b"] > -0.5)), runs).summary
    lines = {line.get_label().split()[0]: line.get_color() for line in figures.coverage(summary).axes[0].lines}
    assert len(set(lines.values())) == len(lines) == 6
    for draw in (figures.intervals, figures.views):
        axes = draw(summary).axes[0]
        names = [label.get_text().split()[0] for label in axes.get_yticklabels()]
        marks = [line for line in axes.lines if len(line.get_ydata()) == 1]
        assert {
            (names[int(m.get_ydata()[0])], m.get_color()) for m in marks if m.get_color() != figures.OTHER.color
        } <= set(lines.items())
    assert figures.decision(summary).axes[0].lines[1].get_color() == lines[leaderboard.rows(summary)[0].name]


def test_the_gate_sets_the_exit_status(here, shared_store, capsys):
    frame = table(60)
    harness.compare(frame, ["a", "c"], name="drop")
    statuses = [command("report", "drop", f"fail_on=[{gate}]") for gate in ("", "worse")]
    assert statuses == [0, 3] and "on: worse" in capsys.readouterr().err
    assert harness.compare(frame, ["c", "a"], {"fail_on": list(GATES)}).failing == []
    unclear = harness.compare(
        frame.head(120), {"a": "a", "b": frame["a"][:120] + frame["c"][:120] / 3}, {"fail_on": list(GATES)}
    )
    assert unclear.failing == ["may_be_worse", "not_better"]


def test_an_assessor_sees_the_query_the_title_and_the_scale_query_by_query():
    frame = table().assign(
        label=lambda rows: (rows["label"] + 1).where(rows["b"] > 0),
        query_text=lambda rows: "words of " + rows["query"],
        title=lambda rows: "Title " + rows["doc"],
        grade=lambda rows: rows.index,
    )
    settings = {"data.scale": [1, 4], "data.columns.label": "label"}
    sheet = harness.compare(frame, ["b", "a"], settings).to_judge
    assert list(sheet) == ["item", "query", "query_text", "doc", "title", "label", "scale", "probability"]
    assert (sheet["title"] == "Title " + sheet["doc"]).all() and set(sheet["scale"]) == {
        "from 1 (irrelevant) to 4 (best)"
    }
    assert (sheet["query"] != sheet["query"].shift()).sum() == sheet["query"].nunique()

    review = harness.compare(frame, ["b", "a"], settings | {"data.columns.show": ["grade", "title"]})
    filled = review.to_judge.assign(label=pd.Series([1, 2, 4] * 40))
    assert "120 judgments added" in review.with_judgments(filled).summary.data.notes[-1]
    assert "a" not in harness.load(frame, scale=[1, 4], columns={"label": "label", "show": ["a"]}).feature_names
