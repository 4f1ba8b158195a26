"""The figures. Colours are Okabe and Ito's, and no meaning rests on colour alone."""

from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from harness.records.summary import view_key
from harness.report.wording import VIEWS, has_estimate, largest, leaderboard, varied

BLUE, ORANGE, GREEN, PINK, SKY, GREY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#56B4E9", "#777777"
LINES = [(BLUE, "-"), (ORANGE, "--"), (GREEN, "-."), (PINK, ":"), (SKY, (0, (5, 1, 1, 1, 1, 1))), (GREY, (0, (8, 2)))]
STYLE: Any = {
    "font.size": 9,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "legend.frameon": False,
    "savefig.dpi": 110,
}
_ROWS = 20


class Review(NamedTuple):
    summary: dict[str, Any]
    tables: dict[str, Any]


def draw_all(review: Review, save: Callable[[str, Figure | None], None]) -> list[str]:
    """Draw each figure that has something to show, and return their names."""
    drawn = []
    with matplotlib.rc_context(STYLE):
        for draw in (intervals, effects, views, coverage, curves):
            save(draw.__name__, figure := draw(review))
            drawn += [draw.__name__] if figure else []
    return drawn


def intervals(review: Review) -> Figure | None:
    summary = review.summary
    rows = [row for row in leaderboard(summary, _ROWS) if row["against_baseline"]]
    points = [(_label(row), row["against_baseline"], row["role"] == "winner") for row in rows]
    return _forest(points, f"Difference in {summary['metric']} from {_short(summary['baseline'])}")


def effects(review: Review) -> Figure | None:
    rows = largest([row for row in review.summary["effects"] if row["pairs"]], _ROWS)
    points = [(_short(f"{row['axis']}: {row['value']} against {row['reference']}"), row, False) for row in rows]
    return _forest(points, f"Effect on {review.summary['metric']}, other axes matched")


def views(review: Review) -> Figure | None:
    summary = review.summary
    if not has_estimate(summary):
        return None
    rows = leaderboard(summary, _ROWS)
    figure, axes = _rows([_label(row) for row in rows], extra=0.3)
    for (view, label), colour, marker in zip(VIEWS.items(), (ORANGE, SKY, BLUE, "black"), "s^ox", strict=True):
        key = view_key(summary["metric"], view)
        if key in rows[0]["metrics"]:
            axes.plot([row["metrics"][key] for row in rows], range(len(rows)), marker, color=colour, label=label, ms=5)
    axes.set_xlabel(f"{summary['metric']} under each view of the unjudged documents")
    figure.legend(loc="outside upper right", ncols=4)
    return figure


def coverage(review: Review) -> Figure | None:
    found = review.summary["audits"].get("low_coverage", {}).get("evidence")
    if not found:
        return None
    figure = Figure((8, 3.2), layout="constrained")
    axes, rows = figure.subplots(), leaderboard(review.summary, 4)
    least = min(leaderboard(review.summary, len(found)), key=lambda row: found[row["name"]]["judged"] or 0)
    for row, (colour, dashes) in zip(rows + [least] * (least not in rows), LINES, strict=False):
        shares = found[row["name"]]["by_rank"]
        axes.plot(range(1, len(shares) + 1), shares, color=colour, linestyle=dashes, label=" " + _label(row))
    axes.set(xlabel="Rank", ylabel="Judged", ylim=(-0.03, 1.03))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def curves(review: Review) -> Figure | None:
    """Each loss is scaled to its own range, as raw losses of different objectives cannot be compared."""
    if "curves" not in review.tables:
        return None
    table, figure = review.tables["curves"], Figure((8, 3.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    rows = varied(review.summary, 4)
    for row, (colour, dashes) in zip(rows, LINES, strict=False):
        curve = table[table["run"] == row["run"]]
        loss = (curve["loss"] - curve["loss"].min()) / (curve["loss"].max() - curve["loss"].min() or 1)
        left.plot(curve["round"], curve["metric"], color=colour, linestyle=dashes, label=" " + _label(row))
        right.plot(curve["round"], loss, color=colour, linestyle=dashes)
    left.set(xlabel="Round", title=f"Validation {rows[0]['stopping_metric']}, judged rows")
    right.set(xlabel="Round", title="Validation loss, scaled to its own range")
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def _forest(points: list[tuple[str, dict[str, Any], bool]], title: str) -> Figure | None:
    points = [point for point in points if point[1]["difference"] is not None]
    if not points:
        return None
    figure, axes = _rows([label for label, _, _ in points])
    axes.axvline(0, color="black", linewidth=0.8)
    for place, (_, found, stands_out) in enumerate(points):
        colour = ORANGE if stands_out else BLUE
        if None not in found["interval"]:
            axes.plot(found["interval"], [place, place], color=colour)
        axes.plot(found["difference"], place, "D" if stands_out else "o", color=colour, ms=5)
    axes.set_xlabel(title)
    return figure


def _rows(labels: list[str], extra: float = 0) -> tuple[Figure, Any]:
    figure = Figure((8, 0.8 + extra + 0.22 * len(labels)), layout="constrained")
    axes = figure.subplots()
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.grid(axis="y", color="#EEEEEE")
    return figure, axes


def _label(row: dict[str, Any]) -> str:
    return _short(row["name"], 44) + (f" ({row['role']})" if row["role"] else "")


def _short(name: object, width: int = 56) -> str:
    label = " ".join(str(name).split())
    return label if len(label) <= width else f"{label[: width // 2 - 1]}…{label[-width // 2 :]}"
