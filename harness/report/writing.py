"""The report's files. The HTML page is the Markdown rendered, with every run, its figures inside, and examples."""

import base64
import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from markdown_it import MarkdownIt
from markupsafe import Markup

from harness.errors import count
from harness.records.examples import Example
from harness.records.summary import SUMMARY, Summary
from harness.report import leaderboard, tables, wording

MARKDOWN, HTML = "report.md", "report.html"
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
    """One file that needs no network and no file beside it."""
    pictures = _figures().pictures(summary) if pictures is None else pictures
    parser = MarkdownIt("commonmark").enable("table")
    tokens = parser.parse(markdown(summary, for_html=True))
    for image in (child for token in tokens for child in token.children or () if child.type == "image"):
        image.attrs["src"] = "data:image/png;base64," + base64.b64encode(pictures[str(image.attrs["src"])]).decode()
    above, _, below = parser.renderer.render(tokens, parser.options, {}).partition("<!-- examples -->")
    return _render("report.html.j2", {"summary": summary, "above": Markup(above), "below": Markup(below)})


def example_html(example: Example, figure: str) -> str:
    return _render("explanation.html.j2", {"example": example, "figure": figure})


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
