"""The figures. A run keeps its colour, one of Okabe and Ito's, in all of them, and no meaning rests on that alone."""

import warnings
from collections.abc import Callable
from io import BytesIO
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from harness.records.comparisons import Comparison
from harness.records.summary import Summary, view_key
from harness.report import leaderboard
from harness.report.leaderboard import Row
from harness.report.wording import figure_name, kind, signed, view_name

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
_ROWS, _PANELS = 20, 6
_MARKERS = {"estimated": "o", "plain": "s", "condensed": "^", "true": "x"}


class Pen(NamedTuple):
    color: str
    linestyle: Any = "-"


WINNER, BASELINE, OTHER = Pen("#D55E00"), Pen("#000000", "--"), Pen("#8A8A8A", (0, (8, 2)))
_FEATURED = (
    Pen("#0072B2", "-."),
    Pen("#009E73", ":"),
    Pen("#CC79A7", (0, (5, 1, 1, 1, 1, 1))),
    Pen("#56B4E9", (0, (3, 1))),
)


def pens(summary: Summary) -> dict[str, Pen]:
    """By configuration. Those that are drawn as lines have a pen of their own."""
    every = leaderboard.rows(summary)
    featured = dict.fromkeys(
        row.name for row in [*leaderboard.varied(summary), *every] if not (row.is_winner or row.is_baseline)
    )
    own = dict(zip(featured, _FEATURED, strict=False))
    return {
        row.name: WINNER if row.is_winner else BASELINE if row.is_baseline else own.get(row.name, OTHER)
        for row in every
    }


def names(summary: Summary) -> list[str]:
    """The figures that have something to show."""
    verdict = summary.verdict
    shows = {
        "decision": verdict and not verdict.is_withheld and None not in verdict.interval,
        "intervals": len(summary.configurations) > 2,
        "effects": any(effect.difference is not None for effect in summary.effects),
        "grid": summary.tables.grid is not None,
        "views": summary.view == "estimated",
        "coverage": summary.audits and summary.audits["low_coverage"].evidence,
        "examination": summary.audits and summary.audits["position_bias"].evidence,
        "curves": summary.tables.curves is not None,
    }
    return [name for name in DRAWINGS if shows[name]]


def pictures(summary: Summary) -> dict[str, bytes]:
    """PNG files by name."""
    drawn = {}
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
        for name in names(summary):
            DRAWINGS[name](summary).savefig(picture := BytesIO(), format="png", metadata={"Software": None})
            drawn[f"{name}.png"] = picture.getvalue()
    return drawn


def decision(summary: Summary) -> Figure:
    assert summary.verdict is not None
    verdict, figure = summary.verdict, Figure((8, 1.55), layout="constrained")
    middle, low, high = (value or 0.0 for value in (verdict.difference, *verdict.interval))
    reach = 1.2 * max(abs(low), abs(high), 2.5 * verdict.min_effect)
    axes = figure.subplots()
    axes.axvspan(-verdict.min_effect, verdict.min_effect, color="#E4E4E4", label="too small to matter")
    axes.axvline(0, color=BASELINE.color, linewidth=1)
    axes.plot([low, high], [0, 0], color=WINNER.color, linewidth=4, solid_capstyle="butt", label="plausible range")
    axes.plot(middle, 0, "D", color=WINNER.color, markeredgecolor="white", ms=11)
    axes.annotate(signed(middle), (middle, 0), (0, 10), textcoords="offset points", ha="center", weight="bold", size=11)
    axes.text(0.01, 0.06, "← worse", transform=axes.transAxes, size=10)
    axes.text(0.99, 0.06, "better →", transform=axes.transAxes, ha="right", size=10)
    axes.set(xlim=(-reach, reach), ylim=(-1, 1.3), yticks=[], xlabel=f"Difference in {figure_name(summary)}")
    axes.set_title(f"{_short(verdict.winner, 44)} against {_short(verdict.baseline, 36)}")
    axes.spines["left"].set_visible(False)
    axes.legend(loc="upper left" if middle >= 0 else "upper right", borderaxespad=0, fontsize=8)
    return figure


def intervals(summary: Summary) -> Figure:
    colours, rows = pens(summary), leaderboard.rows(summary, _ROWS)
    points = [(_label(row), row.run.against_baseline, colours[row.name]) for row in rows if row.run.against_baseline]
    return _forest(points, f"Difference in {figure_name(summary)} from {_short(summary.baseline)}")


def effects(summary: Summary) -> Figure:
    shown = leaderboard.largest([effect for effect in summary.effects if effect.pairs], _ROWS)
    points = [(_short(f"{effect.axis}: {effect.value} against {effect.reference}"), effect, OTHER) for effect in shown]
    return _forest(points, f"Effect on {figure_name(summary)}, against the best value")


def views(summary: Summary) -> Figure:
    rows, colours, shown = leaderboard.rows(summary, _ROWS), pens(summary), leaderboard.views(summary)
    figure, axes = _rows([_label(row) for row in rows], extra=0.3)
    for view in shown:
        style: dict[str, Any] = {
            "marker": _MARKERS[view],
            "ms": 5,
            "fillstyle": "full" if view == summary.view else "none",
        }
        for place, row in enumerate(rows):
            if (value := row.metrics[view_key(summary.metric, view)]) is not None:
                axes.add_line(Line2D([value], [place], color=colours[row.name].color, **style))
        axes.plot([], [], color=OTHER.color, linestyle="", label=view_name(summary, view), **style)
    axes.autoscale(axis="x")
    axes.set_xlabel(f"{summary.metric} under each view")
    figure.legend(loc="outside upper right", ncols=4)
    return figure


def coverage(summary: Summary) -> Figure:
    found, colours = summary.audits["low_coverage"].evidence, pens(summary)
    figure = Figure((8, 3.2), layout="constrained")
    axes = figure.subplots()
    for row in (row for row in leaderboard.rows(summary) if colours[row.name] != OTHER):
        shares = found[row.name].by_rank
        axes.plot(range(1, len(shares) + 1), shares, label=" " + _label(row), **colours[row.name]._asdict())
    axes.set(xlabel="Rank", ylabel=kind(summary).known.capitalize(), ylim=(-0.03, 1.03))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def examination(summary: Summary) -> Figure:
    found, figure = summary.audits["position_bias"].evidence, Figure((8, 3), layout="constrained")
    axes, positions, is_measured = figure.subplots(), range(1, len(found.curve) + 1), found.source != "assumed"
    axes.fill_between(
        positions, found.low, found.high, color="#DDDDDD", label="95% interval" if is_measured else "assumed range"
    )
    axes.plot(
        positions,
        found.curve,
        ".-" if is_measured else ":",
        color="#444444",
        label="measured" if is_measured else "best guess",
    )
    axes.set(xlabel="Position", ylabel="Looked at, against the first", ylim=(0, min(1.05 * max(found.high), 2)))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper right", ncols=2)
    return figure


def grid(summary: Summary) -> Figure:
    assert summary.tables.grid is not None
    table = summary.tables.grid
    figure = Figure((8, 1.1 + 0.34 * len(table)), layout="constrained")
    axes, values = figure.subplots(), table.to_numpy()
    axes.imshow(values, cmap="Blues", aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        style: dict[str, Any] = {
            "ha": "center",
            "va": "center",
            "weight": "bold" if value == np.nanmax(values) else None,
        }
        is_dark = value > 0.6 * np.nanmax(values) + 0.4 * np.nanmin(values)
        axes.text(column, row, f"{value:.3f}" if np.isfinite(value) else "–", color="w" if is_dark else "k", **style)
    axes.set_xticks(range(table.shape[1]), [_short(value, 90 // table.shape[1]) for value in table.columns])
    axes.set_yticks(range(len(table)), [_short(value, 30) for value in table.index])
    axes.set(xlabel=table.columns.name, ylabel=table.index.name)
    axes.set_title(f"Mean {figure_name(summary)} of the runs with both values")
    return figure


def curves(summary: Summary) -> Figure:
    """A panel a run, as raw losses of different objectives cannot be compared. Training moves to the right."""
    assert summary.tables.curves is not None
    table, rows, colours = summary.tables.curves, leaderboard.varied(summary, _PANELS), pens(summary)
    across = 2 if len(rows) == 4 else min(len(rows), 3)
    down = -(-len(rows) // across)
    figure, first = Figure((8, 0.5 + 2.2 * down), layout="constrained"), None
    for place, row in enumerate(rows, start=1):
        curve, axes = table[table["run"] == row.run.name], figure.add_subplot(down, across, place, sharey=first)
        curve, first = curve.iloc[int(len(curve) > 10) :], first or axes  # the first round would dwarf the rest
        axes.plot(curve["loss"], curve["metric"], ".-", color=colours[row.name].color, ms=3, linewidth=1)
        for point in curve.iloc[[0, -1]].itertuples():
            axes.annotate(f"{point.round}", (point.loss, point.metric), (3, -9), textcoords="offset points", size=8)
        axes.set_title(_short(row.name, 100 // across), size=8)
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.margins(0.1)
        axes.invert_xaxis()
    on_judged = f", {kind(summary).known} only" if summary.view == "estimated" else ""
    figure.supxlabel(
        "Validation loss, falling to the right. Numbers are rounds; a faithful loss keeps the line rising.", size=9
    )
    figure.supylabel(f"{rows[0].run.stopping_metric}{on_judged}", size=9)
    return figure


DRAWINGS: dict[str, Callable[[Summary], Figure]] = {
    draw.__name__: draw for draw in (decision, intervals, effects, grid, views, coverage, examination, curves)
}


def _forest(points: list[tuple[str, Any, Pen]], title: str) -> Figure:
    figure, axes = _rows([label for label, _, _ in points])
    axes.axvline(0, color=BASELINE.color, linewidth=0.8)
    found: Comparison
    for place, (_, found, pen) in enumerate(points):
        if None not in found.interval:
            axes.plot(found.interval, [place, place], color=pen.color)
        if found.difference is not None:
            axes.plot(found.difference, place, "D" if pen == WINNER else "o", color=pen.color, ms=5)
    axes.set_xlabel(title)
    return figure


def _rows(labels: list[str], extra: float = 0) -> tuple[Figure, Any]:
    figure = Figure((8, 0.8 + extra + 0.22 * len(labels)), layout="constrained")
    axes = figure.subplots()
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.grid(axis="y", color="#EEEEEE")
    return figure, axes


def _label(row: Row) -> str:
    return _short(row.name, 44) + (f" ({row.role})" if row.role else "")


def _short(name: object, width: int = 56) -> str:
    label = " ".join(str(name).split())
    return label if len(label) <= width else f"{label[: width // 2 - 1]}…{label[-width // 2 :]}"
