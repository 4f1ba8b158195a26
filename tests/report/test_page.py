"""`report.html` in a real browser, and `explain`."""

import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from support import command, table

import harness

NASTY = '<img src=x onerror="document.title=1"></td><script>document.title=1</script> `*&amp;'
FRAME = table(60).assign(query_text=lambda rows: NASTY + rows["query"], title=lambda rows: NASTY + rows["doc"])
FRAME = FRAME.assign(label=FRAME["label"].where(FRAME["b"] > -0.5))
FAST = {"ranker.rounds": 20, "hydra/launcher": "basic", "data.incumbent": "b", "data.features": ["a", "c", "kind"]}


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("No Chromium is on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def test_the_page_stands_alone_sorts_and_keeps_text_as_text(browser, tmp_path):
    runs = {"old": "b", NASTY: FRAME["a"] + FRAME["b"]} | {
        f"noisy{n}": FRAME["a"] + n * FRAME["c"] for n in range(1, 15)
    }
    review = harness.compare(FRAME, runs)
    (tmp_path / "report.html").write_text(review.html(), encoding="utf-8")
    page, requests, errors = browser.new_page(offline=True), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto((tmp_path / "report.html").as_uri())
    assert len([url for url in requests if not url.startswith("data:")]) == 1 and not errors
    assert page.title() == "Review of comparison" and page.locator("a, script").count() == 1
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [880] * 4

    board = page.locator(".ltr-review > table").first

    def column(number):
        return board.locator(f"tbody td:nth-child({number})").all_inner_texts()

    assert len(column(1)) == 16 and column(1)[0].startswith(NASTY)
    board.locator("th").nth(3).click()
    assert column(4) == sorted(column(4), reverse=True) and column(2) != sorted(column(2), reverse=True)
    board.locator("th").nth(3).click()
    assert column(4) == sorted(column(4))

    best, example = review.by_query["query"].iloc[-1], page.locator("details.example").first
    assert NASTY + best in example.locator("summary").inner_text()
    rows = FRAME[FRAME["query"] == best].assign(new=lambda rows: rows["a"] + rows["b"])
    for side, score in enumerate(("b", "new")):
        top, shown = rows.nlargest(10, score), example.locator("table").nth(side)
        assert shown.locator("td.result").all_inner_texts() == list(top["title"] + " " + top["doc"])
        assert shown.locator("td:nth-child(3)").all_inner_texts() == [
            f"{g:g}".replace("nan", "unjudged") for g in top["label"]
        ]


@pytest.mark.parametrize(("ranker", "folds"), [("lightgbm", 5), ("xgboost", 1), ("linear", 1)])
def test_explain_shows_the_tested_order_and_contributions_that_add_up(
    ranker, folds, here, shared_store, monkeypatch, capsys
):
    monkeypatch.setattr("harness.report.figures.names", lambda _: [])
    frame = FRAME.assign(kind=np.where(FRAME["c"] > 0, "x", "z"))
    review = harness.sweep(frame, settings=FAST | {"ranker": ranker, "split.folds": folds}, name="s")
    stored = pd.read_parquet(review.summary.winner.scores)
    query = stored["query"].iloc[0]
    scores = stored[stored["query"] == query].set_index("doc")["score"]
    example = review.explain((NASTY + query).upper()).example
    assert [scores[result.doc] for result in example.winner_results] == list(scores.nlargest(10))
    for result in example.winner_results:
        assert sum(each.amount for each in result.moved_by) == pytest.approx(
            scores[result.doc] - scores.mean(), abs=1e-5
        )
    assert example.moved_by[0].feature == "a" and not example.was_trained_on
    for other in sorted(set(frame["query"]) - set(stored["query"]))[:1]:
        assert review.explain(other).example.was_trained_on

    assert command("explain", "s", query) == 0
    assert example.winner_results[0].doc in capsys.readouterr().out
    assert command("explain", "s", "no", "such") == 2 and "no query 'no such'" in capsys.readouterr().err
