"""Numbers, users' text and the verdict, in words."""

import re
from collections.abc import Sequence
from typing import Any

from harness.errors import count, some

Summary = dict[str, Any]
MEANINGS = {
    "probability": "a probability of relevance",
    "grade": "an expected grade",
    "order": "only an order within a query: do not threshold them or blend them across queries",
}
VIEWS = {"plain": "unjudged as 0", "condensed": "condensed", "estimated": "estimated", "true": "true"}


def text(value: object) -> str:
    """Users' words, shown as typed and never as markup or a link."""
    escaped = re.sub(r"([\\`*\[\]|~$#!@]|(?<!\w)_|_(?!\w)|:(?=//)|(?<=www)\.)", r"\\\1", " ".join(str(value).split()))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def code(value: object) -> str:
    """A name to copy. One that a code span or a table cannot hold is shown as escaped text."""
    name = str(value) if len(str(value)) <= 120 else f"{str(value)[:117]}..."
    return f"`{name}`" if re.fullmatch(r"[^`|<>\[\]\n\r]+", name) else text(name)


def listed(names: Sequence[object], limit: int = 5) -> str:
    return some(map(code, names), limit)


def largest(rows: Sequence[dict[str, Any]], limit: int) -> list[dict[str, Any]]:
    """The rows with the largest differences, in their own order."""
    kept = sorted(rows, key=lambda row: -abs(row.get("difference") or 0))[:limit]
    return [row for row in rows if row in kept]


def number(value: float | None, digits: int = 3) -> str:
    return "–" if value is None else f"{value:.{digits}f}"


def signed(value: float | None) -> str:
    return "–" if value is None else f"{value:+.3f}".replace("-0.000", "+0.000")


def span(ends: Sequence[float | None]) -> str:
    return "no interval" if None in ends else f"{signed(ends[0])} to {signed(ends[1])}"


def lead(comparison: dict[str, Any] | None) -> str:
    return f"{signed(comparison['difference'])} ({span(comparison['interval'])})" if comparison else ""


def percent(value: float | None) -> str:
    return "–" if value is None else f"{value:.0%}"


def deciding_key(summary: Summary) -> str:
    """With every row judged, the estimate is the plain figure."""
    return f"{summary['metric']}:estimated"


def has_estimate(summary: Summary) -> bool:
    return bool(summary["to_judge"]) and not summary["only_positives"]


def leaderboard(summary: Summary, limit: int) -> list[dict[str, Any]]:
    """A row a configuration, best first, with its seeds averaged. The winner, the baselines and
    the leader with unjudged as 0 always show."""
    seeds: dict[str, list[dict[str, Any]]] = {}
    for run in (run for run in summary["runs"] if run["status"] == "ok"):
        seeds.setdefault(run["configuration"], []).append(run)
    rows: list[dict[str, Any]] = []
    for name, runs in seeds.items():
        names = [run["name"] for run in runs]
        role = (
            "winner"
            if (summary["verdict"] or {}).get("winner") in names
            else "baseline"
            if summary["baseline"] in names
            else "leaks"
            if runs[0]["leaks"]
            else ""
        )
        rows.append(runs[0] | {"name": name, "run": names[0], "role": role, "metrics": summary["configurations"][name]})
    rows.sort(key=lambda row: -(row["metrics"][deciding_key(summary)] or 0))
    usual_pick = max(rows, key=lambda row: row["metrics"][summary["metric"]] or 0, default=None)
    pinned = [row for row in rows if row["role"] or row["kind"] == "baseline" or row is usual_pick]
    shown = pinned + [row for row in rows if row not in pinned][: max(limit - len(pinned), 0)]
    return [row for row in rows if row in shown]


def varied(summary: Summary, limit: int) -> list[dict[str, Any]]:
    """A few trained runs to look at closely: the winner, then the best of each other objective and policy."""
    rows = [row for row in leaderboard(summary, len(summary["runs"])) if row["kind"] == "trained"]
    rows.sort(key=lambda row: row["role"] != "winner")
    kinds = [(row["axes"]["objective"], row["axes"]["unjudged"]) for row in rows]
    return [rows[place] for place in sorted(range(len(rows)), key=lambda at: kinds[at] in kinds[:at])[:limit]]


def left_out(columns: dict[str, str], quote: Any = str) -> str:
    named = some((f"{quote(name)} ({kind})" for name, kind in columns.items()), 12)
    return f"Not used as features, going by their names: {named}. To use one, name it: data.features=['*',NAME]."


def difference(summary: Summary) -> str:
    verdict = summary["verdict"]
    estimated = "estimated " if verdict["view"] == "estimated" else ""
    return (
        f"{signed(verdict['difference'])} {estimated}{summary['metric']} ({verdict['confidence']:.0%} interval "
        f"{span(verdict['interval'])}) over {count(verdict['queries'], 'query')}"
    )


def conventions(summary: Summary) -> str:
    rules = summary["conventions"]
    gain = f"{rules['gain']} gain" if isinstance(rules["gain"], str) else f"gains {rules['gain']}"
    ties = (
        "the mean over orders of tied scores"
        if rules["ties"] == "expected"
        else f"tied scores in {rules['ties']} order"
    )
    empty = {"skip": "left out", "zero": "scored 0", "one": "scored 1"}[rules["empty"]]
    return f"{gain}; {ties}; queries with nothing relevant {empty}"
