"""The report folder: `report.md`, its figures, `summary.json` and the tables."""

import re
import warnings
from io import BytesIO

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from harness.config import plain
from harness.errors import count
from harness.records.summary import SUMMARY, Summary
from harness.report import figures, wording
from harness.report.tables import sheets

_FILTERS = ("text", "code", "number", "signed", "span", "percent", "lead", "listed", "largest")


def markdown(summary: Summary) -> str:
    return (render_report(summary)["report.md"] or b"").decode()


def render_report(summary: Summary) -> dict[str, bytes | None]:
    """Each file by name. None stands for one that this review lacks, and an earlier one may have had."""

    def save(name: str, figure: Figure | None) -> None:
        picture = BytesIO()
        if figure is not None:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
                figure.savefig(picture, format="png", metadata={"Software": None})
        files[f"{name}.png"] = picture.getvalue() or None

    files = sheets(summary) | {SUMMARY: summary.to_json()}
    names = [name.removesuffix(".csv") for name in files if name.endswith(".csv") and files[name]]
    review = figures.Review(plain(summary), {"curves": summary.tables.curves} if "curves" in names else {})
    drawn = figures.draw_all(review, save)
    templates = Environment(
        loader=PackageLoader(__package__), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters |= {name: getattr(wording, name) for name in _FILTERS} | {"count": count}
    templates.tests["viewed"] = lambda key: ":" in key
    page = templates.get_template("report.md.j2").render(
        review.summary, summary=review.summary, figures=drawn, tables=sorted(names), words=wording
    )
    return files | {"report.md": (re.sub(r"\n{3,}", "\n\n", page).strip() + "\n").encode()}
