"""One query's example, for a terminal and for a notebook."""

from collections.abc import Sequence
from dataclasses import dataclass
from io import StringIO

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

from harness.records.examples import Contribution, Example, Result
from harness.report.wording import signed
from harness.report.writing import example_html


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
            console.print(f"The difference in {self.figure} is {signed(example.difference)}.")
        if example.was_trained_on:
            console.print("This is not a test query: the model has seen its labels.")
        console.print(table)
        if example.moved_by:
            console.print(f"What the new top has, against the old: {_moves(example.moved_by)}.", soft_wrap=True)
        return page.getvalue()

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return example_html(self.example, self.figure)


def _cells(result: Result | None) -> tuple[str, str]:
    if result is None:
        return "", ""
    label = "".join(letter if letter.isprintable() else " " for letter in " · ".join((result.doc, *result.shown)))
    return label, result.evidence


def _moves(contributions: Sequence[Contribution]) -> str:
    return ", ".join(f"{each.feature} {each.amount:+.2g}" for each in contributions)
