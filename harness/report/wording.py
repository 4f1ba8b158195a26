"""Numbers, users' text and the summary's findings, in words. Names are between backticks until they are rendered."""

import re
from collections.abc import Sequence

from harness.config import Conventions
from harness.errors import count, quoted, some
from harness.records.summary import Comparison, Recommendation, Summary, View

MEANINGS = {
    "probability": "a probability of relevance",
    "grade": "an expected grade",
    "order": "only an order within a query: do not threshold them or blend them across queries",
}
_VIEWS: dict[View, str] = {
    "estimated": "estimated",
    "plain": "unjudged as 0",
    "condensed": "judged only",
    "true": "true",
}
_CLICK_VIEWS: dict[View, str] = {
    "estimated": "debiased",
    "plain": "raw clicks",
    "condensed": "shown only",
    "true": "true",
}
_LONGEST_NAME = 120


def text(value: object) -> str:
    """Users' words in Markdown, shown as typed and never as markup, a link or a mention."""
    special = r"([\\`*\[\]|~$#!]|(?<!\w)[_@]|_(?!\w)|@(?!\d)|:(?=//)|(?<=www)\.)"
    escaped = re.sub(special, r"\\\1", re.sub(r"\s+", " ", str(value)))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def code(value: object) -> str:
    """A name to copy. One that a code span or a table cannot hold is shown as escaped text."""
    name = str(value) if len(str(value)) <= _LONGEST_NAME else f"{str(value)[: _LONGEST_NAME - 3]}..."
    return f"`{name}`" if re.fullmatch(r"[^`|<>\n\r]+", name) and "](" not in name else text(name)


def prose(sentence: str) -> str:
    """One of our sentences, which may hold users' text, in Markdown."""
    return "".join(code(part) if place % 2 else text(part) for place, part in enumerate(sentence.split("`")))


def listed(names: Sequence[object], limit: int = 5) -> str:
    return some(map(code, names), limit)


def number(value: float | None, digits: int = 3) -> str:
    return "–" if value is None else f"{value:.{digits}f}"


def signed(value: float | None) -> str:
    """With as many digits as it takes to show which side of 0 the value is on."""
    if value is None:
        return "–"
    digits = next((digits for digits in (3, 4, 5, 6) if round(value, digits)), 0)
    return f"{value:+.{digits}f}" if digits else "0.000"


def span(ends: Sequence[float | None]) -> str:
    return "no interval" if None in ends else f"{signed(ends[0])} to {signed(ends[1])}"


def lead(comparison: Comparison | None) -> str:
    return f"{signed(comparison.difference)} ({span(comparison.interval)})" if comparison else ""


def percent(value: float | None) -> str:
    return "–" if value is None else f"{value:.0%}"


def view_name(summary: Summary, view: View) -> str:
    return (_CLICK_VIEWS if summary.data.labels_are_clicks else _VIEWS)[view]


def known(summary: Summary) -> str:
    """The word for a document that has a label."""
    return (
        "shown"
        if summary.data.labels_are_clicks
        else "model-labelled"
        if summary.data.labels_are_a_models
        else "judged"
    )


def figure_name(summary: Summary, view: View | None = None) -> str:
    """What the deciding figure is called everywhere, or the same metric under another view."""
    view = view or summary.view
    if view in ("estimated", "true"):
        return f"{view_name(summary, view)} {summary.metric}"
    return summary.metric if view == summary.view else f"{summary.metric}, {view_name(summary, view)}"


def evidence(summary: Summary) -> str | None:
    """The one interval. A withheld verdict has none worth quoting."""
    verdict = summary.verdict
    if not verdict or verdict.is_withheld:
        return None
    interval = (
        f"{verdict.confidence:.0%} interval {span(verdict.interval)}" if None not in verdict.interval else "no interval"
    )
    against = "By model labels, against" if verdict.opinion else "Against"
    return (
        f"{against} {quoted(verdict.baseline)}, the difference in {figure_name(summary)}, a measure of ranking "
        f"quality, is {signed(verdict.difference)} ({interval}) over {count(verdict.queries, 'test query')}."
    )


def alternatives(recommendation: Recommendation) -> str:
    """How the other values of an axis fare."""
    if recommendation.value is None:
        return "It makes no difference to this run."
    groups = {
        "Better on the test queries": recommendation.better,
        "Worse": recommendation.worse,
        "As good": recommendation.equivalent,
        "Too close to call": recommendation.cannot_tell,
    }
    found = [f"{heading}: {some(map(quoted, values), 6)}." for heading, values in groups.items() if values]
    return " ".join(found) or "No other value was tried with the same settings."


def left_out(columns: dict[str, str], with_reasons: bool = True) -> str:
    names = (quoted(name) + f" ({kind})" * with_reasons for name, kind in columns.items())
    how = " To use one, name it: `data.features=['*',NAME]`." * with_reasons
    return f"Not used as features, going by their names: {some(names, 40 if with_reasons else 10)}.{how}"


def conventions(rules: Conventions) -> str:
    gain = f"{rules.gain} gain" if isinstance(rules.gain, str) else f"the gains {list(rules.gain)}"
    ties = "the mean over orders of tied scores" if rules.ties == "expected" else f"tied scores in {rules.ties} order"
    empty = {"skip": "left out", "zero": "scored 0", "one": "scored 1"}[rules.empty]
    return f"{gain}; {ties}; queries with nothing relevant {empty}"
