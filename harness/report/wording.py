"""Numbers, users' text and the summary's findings, in words. Names are between backticks until they are rendered."""

import re
from collections.abc import Mapping, Sequence
from itertools import product
from typing import get_args

from harness.config import Conventions
from harness.data.dataset import INCUMBENT, LOGGED_ORDER
from harness.data.evidence import KINDS, Kind, Scale
from harness.errors import count, quoted, some
from harness.records.comparisons import Comparison, Effect, Interaction, Need, Recommendation
from harness.records.summary import Summary, View

MEANINGS = {
    "probability": "a probability of relevance",
    "grade": "an expected grade",
    "order": "only an order within a query: do not threshold them or blend them across queries",
}
ADVICE_DEPARTS = "This advice is for your next training. It rests on all runs, and not on the one that validated best."
_OUTCOMES = {"better": "Better", "equivalent": "As good", "cannot_tell": "Too close to call", "worse": "Worse"}
_WHAT_IT_SEES = {
    "pointwise": "also counts errors that change no order",
    "pairwise": "counts a swap alike at any rank",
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


def kind(summary: Summary) -> Kind:
    """Of the evidence that decides. It has the words for it."""
    return KINDS[summary.data.evidence]


def view_name(summary: Summary, view: View) -> str:
    return kind(summary).views.get(view, view)


def figure_name(summary: Summary, view: View | None = None) -> str:
    """What the deciding figure is called everywhere, or the same metric under another view."""
    view = view or summary.view
    if view in ("estimated", "true"):
        return f"{view_name(summary, view)} {summary.metric}"
    return summary.metric if view == summary.view else f"{summary.metric}, {view_name(summary, view)}"


def basis(summary: Summary) -> str | None:
    """What the verdict rests on, so that a misreading shows at once."""
    data, baseline = summary.data, next((run for run in summary.runs if run.name == summary.baseline), None)
    if baseline is None:
        return None
    rests_on = kind(summary).basis.format(
        columns=f" in {some(map(quoted, data.evidence_in), 3)}" * bool(data.evidence_in),
        scale=Scale(*data.scale or ()),
        judges=some(map(quoted, data.model_judges), 2),
    )
    if baseline.kind != "baseline":
        what = f"the {baseline.kind} run {quoted(baseline.name)}"
    elif features := baseline.params.get("features"):
        what = f"the best single feature, {some(map(quoted, dict.fromkeys(features)), 2)}"
    else:
        source = data.incumbent if baseline.name == INCUMBENT else baseline.name
        what = source if source == LOGGED_ORDER else f"the {'model' if baseline.cost else 'scores'} in {quoted(source)}"
    return f"This rests on {rests_on}. The baseline is {what}."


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


def alternatives(summary: Summary, recommendation: Recommendation) -> str:
    """How the other values of an axis fare against its best."""
    given = f"With {conditions(recommendation.at)}. " if recommendation.at else ""
    if recommendation.value is None:
        return f"{given}It makes no difference."
    own = [effect for effect in summary.effects if effect.axis == recommendation.axis]
    own.sort(key=lambda effect: -abs(effect.difference or 0))
    found = [] if recommendation.value == recommendation.best else [f"Against {quoted(recommendation.best)}."]
    for (outcome, heading), needs in product(_OUTCOMES.items(), (None, *get_args(Need))):
        if effects := [effect for effect in own if (effect.outcome, effect.needs) == (outcome, needs)]:
            need = f"; {what_it_would_take(summary, max(effects, key=lambda e: e.more or 0))}" if needs else ""
            found.append(f"{heading}: {some(map(_briefly, effects), 4)}{need}.")
    aside = "" if recommendation.applies else "Only for runs that it applies to. "
    return aside + given + (" ".join(found) or "No other value was tried with the same settings.")


def _briefly(effect: Effect) -> str:
    time = f", {effect.time_ratio:.1f}× the time" if effect.time_ratio else ""
    return f"{'without ' * (effect.axis == 'data.without')}{quoted(effect.value)} ({signed(effect.difference)}{time})"


def conditions(values: Mapping[str, str]) -> str:
    return " and ".join(quoted(f"{axis}={value}") for axis, value in values.items())


def what_it_would_take(summary: Summary, effect: Effect) -> str:
    if effect.needs == "judgments":
        return "needs `to_judge.csv` judged"
    if effect.needs == "seeds":
        return f"try {count(effect.more or 1, 'more seed')}"
    are_grouped = summary.verdict and summary.verdict.units < summary.verdict.queries
    amount = f"about {effect.more:,} " if effect.more else ""
    return f"needs {amount}more {'groups of queries' if are_grouped else 'queries'}"


def standing(summary: Summary, effect: Effect) -> str:
    if effect.outcome is None:
        return "Not applicable" if effect.matched else "No run differs in this alone"
    need = f"; {what_it_would_take(summary, effect)}" if effect.needs else ""
    return _OUTCOMES[effect.outcome] + need


def interaction(found: Interaction) -> str:
    (first, second), (here, there) = found.axes, map(signed, found.effects)
    change = f"{quoted(f'{first}={found.values[0]}')} against {quoted(found.references[0])}"
    return (
        f"{quoted(first)} and {quoted(second)} depend on each other: {change} is {here} with "
        f"{quoted(f'{second}={found.values[1]}')}, and {there} with {quoted(found.references[1])}."
    )


def best_guide(summary: Summary) -> str:
    """Which loss to trust, and what sets it apart from the least faithful."""
    best, last = summary.fidelity[0], summary.fidelity[-1]
    rate = f"{best.agreement:.0%} of the time ({percent(best.interval[0])} to {percent(best.interval[1])})"
    if best is last:
        return f"Of two models, the one with the lower {quoted(best.loss)} loss has the higher {summary.metric} {rate}."
    rest = f"of two models, the one with the lower loss scores higher {rate}."
    if not last.is_worse:
        return f"No loss is clearly the best guide to {summary.metric}. {quoted(best.loss)} leads: {rest}"
    alike = [quoted(each.loss) for each in summary.fidelity[1:] if not each.is_worse]
    found = [f"{quoted(best.loss)} is the best guide to {summary.metric}: {rest}"]
    found += [f"Not clearly behind: {some(alike, 3)}."] * bool(alike)
    why = f"it {_WHAT_IT_SEES[last.family]}" if last.family != best.family and last.family in _WHAT_IT_SEES else ""
    if (last.below_cutoff or 0) > (best.below_cutoff or 0) + 0.05:
        wasted = (
            f"{percent(last.below_cutoff)} of its gradient is below the cutoff, against {percent(best.below_cutoff)}"
        )
        why = f"{why}, and {wasted}" if why else wasted
    return " ".join([*found, f"{quoted(last.loss)} manages {last.agreement:.0%}{': ' * bool(why)}{why}."])


def smaller(summary: Summary) -> str:
    run, winner = next(run for run in summary.runs if run.name == summary.smaller_run), summary.winner
    assert run.cost and winner and winner.cost
    share = max(run.cost.bytes / winner.cost.bytes, 0.01)
    return f"{quoted(run.name)} is as good as {quoted(winner.name)}, at {share:.0%} of its size."


def left_out(columns: dict[str, str], with_reasons: bool = True) -> str:
    names = (quoted(name) + f" ({kind})" * with_reasons for name, kind in columns.items())
    how = " To use one, name it: `data.features=['*',NAME]`." * with_reasons
    return f"Not used as features, going by their names: {some(names, 40 if with_reasons else 10)}.{how}"


def conventions(rules: Conventions) -> str:
    gain = f"{rules.gain} gain" if isinstance(rules.gain, str) else f"the gains {list(rules.gain)}"
    ties = "the mean over orders of tied scores" if rules.ties == "expected" else f"tied scores in {rules.ties} order"
    empty = {"skip": "left out", "zero": "scored 0", "one": "scored 1"}[rules.empty]
    return f"{gain}; {ties}; queries with nothing relevant {empty}"
