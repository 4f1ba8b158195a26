"""The pages that people read: the report in Markdown and in HTML, and one query's explanation."""

import base64
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from io import StringIO
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from markdown_it import MarkdownIt
from markupsafe import Markup
from rich import box
from rich.console import Console
from rich.table import Table

from harness.errors import count
from harness.records.comparisons import Contribution, Example, Result
from harness.records.summary import HTML, MARKDOWN, SUMMARY, Summary
from harness.report import leaderboard, tables, wording

FIRST_SCREEN_WORDS = 150
_MARKDOWN_ROWS = 12
_FILTERS = ("text", "code", "prose", "number", "signed", "span", "percent", "lead", "listed")


def render_report(summary: Summary) -> dict[str, bytes | None]:
    """Each file by name. None stands for one that this review lacks, and an earlier one may have had."""
    figures = _figures()
    pictures = figures.pictures(summary)
    pages = {MARKDOWN: markdown(summary).encode(), HTML: html(summary, pictures).encode(), SUMMARY: summary.to_json()}
    return tables.sheets(summary) | {f"{name}.png": pictures.get(f"{name}.png") for name in figures.DRAWINGS} | pages


def markdown(summary: Summary, for_html: bool = False) -> str:
    context = {
        "summary": summary,
        "verdict": summary.verdict if summary.winner else None,
        "for_html": for_html,
        "figures": _figures().names(summary),
        "board": leaderboard.rows(summary, None if for_html else _MARKDOWN_ROWS),
        "sheets": list(tables.tables(summary)),
    }
    cautions = list(summary.cautions)
    while len((opening := _render("opening.md.j2", context, cautions=cautions)).split()) > FIRST_SCREEN_WORDS:
        if len(cautions) <= 1:
            break
        cautions.pop()  # the flags below repeat it
    page = _render("report.md.j2", context, opening=opening, later_cautions=summary.cautions[len(cautions) :])
    return re.sub(r"\n{3,}", "\n\n", page).strip() + "\n"


def html(summary: Summary, pictures: Mapping[str, bytes] | None = None) -> str:
    """The Markdown rendered, with every run and with examples. It needs no network and no file beside it."""
    pictures = _figures().pictures(summary) if pictures is None else pictures
    parser = MarkdownIt("commonmark").enable("table")
    tokens = parser.parse(markdown(summary, for_html=True))
    for image in (child for token in tokens for child in token.children or () if child.type == "image"):
        image.attrs["src"] = "data:image/png;base64," + base64.b64encode(pictures[str(image.attrs["src"])]).decode()
    above, _, below = parser.renderer.render(tokens, parser.options, {}).partition("<!-- examples -->")
    return _render("report.html.j2", {"summary": summary, "above": Markup(above), "below": Markup(below)})


def _figures() -> Any:
    from harness.report import figures  # its library is slow to load, and no verdict waits for it

    return figures


def _render(template: str, context: Mapping[str, Any], **more: Any) -> str:
    return _templates().get_template(template).render(context, **more)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        undefined=StrictUndefined,
        autoescape=select_autoescape(["html.j2"]),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {name: getattr(wording, name) for name in _FILTERS} | {"count": count}
    templates.globals |= {"words": wording, "leaderboard": leaderboard}
    return templates


@dataclass(frozen=True, repr=False)
class Explanation:
    """The baseline's and the winner's top results for a query, and the features that moved them."""

    example: Example
    figure: str  # the deciding figure's name

    def to_frame(self) -> pd.DataFrame:
        """A row a result, the baseline's first."""
        sides = {self.example.baseline: self.example.baseline_results, self.example.winner: self.example.winner_results}
        return pd.DataFrame(
            {
                "run": run,
                "rank": rank,
                **vars(result),
                "shown": " · ".join(result.shown),
                "moved_by": _moves(result.moved_by),
            }
            for run, results in sides.items()
            for rank, result in enumerate(results, start=1)
        )

    def text(self, width: int = 150) -> str:
        example = self.example
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
        evidence, has_model = example.evidence_heading, any(result.moved_by for result in example.winner_results)
        for heading in ("#", example.baseline, evidence, example.winner, evidence, "Was", "Moved by" * has_model):
            table.add_column(heading, overflow="fold")
        for place in range(max(len(example.baseline_results), len(example.winner_results))):
            old, new = (next(iter(side[place:]), None) for side in (example.baseline_results, example.winner_results))
            rest = (str(new.other_rank or "new"), _moves(new.moved_by)) if new else ("", "")
            table.add_row(str(place + 1), *_cells(old), *_cells(new), *rest)
        console = Console(file=(page := StringIO()), width=width, markup=False, highlight=False, emoji=False)
        console.print(f"Query {example.query}" + (f": {example.text}" if example.text else ""), soft_wrap=True)
        if example.difference is not None:
            console.print(f"The difference in {self.figure} is {wording.signed(example.difference)}.")
        if example.was_trained_on:
            console.print("This is not a test query: the model has seen its labels.")
        console.print(table)
        if example.moved_by:
            console.print(f"What the new top has, against the old: {_moves(example.moved_by)}.", soft_wrap=True)
        return page.getvalue()

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return _render("explanation.html.j2", {"example": self.example, "figure": self.figure})


def _cells(result: Result | None) -> tuple[str, str]:
    if result is None:
        return "", ""
    label = "".join(letter if letter.isprintable() else " " for letter in " · ".join((result.doc, *result.shown)))
    return label, result.evidence


def _moves(contributions: Sequence[Contribution]) -> str:
    return ", ".join(f"{each.feature} {each.amount:+.2g}" for each in contributions)
