"""The report folder: `report.md`, its figures, `summary.json` and the tables."""

import re
import warnings
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from harness.errors import count
from harness.files import staged, write_text
from harness.records.summary import Review
from harness.report import figures, wording

_FILTERS = ("text", "code", "number", "signed", "span", "percent", "lead", "listed", "largest")


def write_report(review: Review, folder: Path) -> None:
    def save(name: str, figure: Figure | None) -> None:
        if figure is None:  # an earlier review may have had one
            (folder / f"{name}.png").unlink(missing_ok=True)
            return
        with staged(folder / f"{name}.png") as draft, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
            figure.savefig(draft, metadata={"Software": None})

    review.summary["headline"] = wording.headline(review.summary)
    review.save(folder)
    drawn = figures.draw_all(review, save)
    templates = Environment(
        loader=PackageLoader(__package__), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters |= {name: getattr(wording, name) for name in _FILTERS} | {"count": count}
    templates.tests["viewed"] = lambda key: ":" in key
    page = templates.get_template("report.md.j2").render(
        review.summary, summary=review.summary, figures=drawn, tables=sorted(review.tables), words=wording
    )
    write_text(folder / "report.md", re.sub(r"\n{3,}", "\n\n", page).strip() + "\n")
