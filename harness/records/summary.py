"""The summary: all that a review found, and all that a report may show. `summary.json` has the same fields."""

from dataclasses import field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import pandas as pd
from pydantic import Field

from harness.config import Conventions, parse, plain
from harness.files import json_bytes, read_versioned
from harness.records import migrations
from harness.records.comparisons import (
    Comparison,
    Effect,
    Example,
    Fidelity,
    Interaction,
    Interval,
    Number,
    Outcome,
    Recommendation,
    record,
)

FORMAT = 1
SUMMARY, MARKDOWN, HTML = "summary.json", "report.md", "report.html"  # in a report's folder

Action = Literal["ship", "keep", "judge", "more_queries", "fix_data", "either"]
Withheld = Literal["leakage", "upside_down", "unmatched", "drift"]
Reason = Literal["noise", "few_queries", "unjudged", "position_bias", "model_labels", Withheld]
Severity = Literal["high", "medium", "low"]
Status = Literal["raised", "clear", "not_assessable"]
# How unjudged documents count: as grade 0, dropped, drawn from the relevance model, or at their hidden grade.
View = Literal["plain", "condensed", "estimated", "true"]


@record
class AgainstBaseline(Comparison):
    """Queries are counted only where their figures are known, and not estimated."""

    wins: int | None = None
    ties: int | None = None
    losses: int | None = None


@record
class ViewComparison(Comparison):
    queries: int
    before: Number = None  # the difference before the latest judgments


@record
class AssumedBias:
    odds: float
    trust: float
    tilt: float = 0.0
    model_labels: bool = True


@record
class Sensitivity:
    """How the verdict depends on documents that nobody judged."""

    views: dict[View, ViewComparison]
    dcg_bounds: Interval  # whatever their grades are
    open_documents: int  # those that the winner and the baseline rank differently
    assumptions: tuple[AssumedBias, ...]
    calibrated: bool
    only_positives: bool
    tipping_odds: Number = None  # the multiple of their estimated odds of relevance at which the sign turns
    judgments_needed: int | None = None
    outweighs_noise: bool = False  # they widen the interval more than the sample of queries does


@record
class Verdict(AgainstBaseline):
    """How the winner stands against the baseline. There is no winner if every challenger uses a leaky feature."""

    outcome: Outcome
    reason: Reason | None
    winner: str | None
    baseline: str
    view: View = "plain"
    confidence: float
    comparisons: int
    queries: int = 0
    min_effect: float
    detectable: Number = None
    queries_needed: int | None = None  # in all, to detect `min_effect`
    units: int = 0  # independent queries, or groups of related ones
    more_units: int | None = None  # that would probably settle a `cannot_tell`
    caveats: tuple[str, ...] = ()
    indistinguishable: tuple[str, ...] = ()
    contenders: tuple[str, ...] = ()  # challengers that unjudged documents may yet put ahead of the winner
    unjudged: Sensitivity | None = None
    opinion: Outcome | None = None  # a model judge's, where no person has judged anything

    @property
    def is_withheld(self) -> bool:
        """The data is at fault, so the figures say nothing."""
        return self.reason in get_args(Withheld)


@record
class Decision:
    action: Action
    text: str


@record
class Cost:
    trees: int
    bytes: int  # of the model's file
    milliseconds: float = field(compare=False)  # to score 1,000 documents on one thread


@record
class RunSummary:
    name: str
    configuration: str  # the name without the seed
    kind: Literal["trained", "baseline", "imported"]
    status: Literal["ok", "failed"]
    error: str | None
    id: str
    meaning: str
    seconds: float
    rounds: tuple[int, ...]
    settings: dict[str, Any]
    params: dict[str, Any]
    axes: dict[str, Any]
    importance: dict[str, float]
    stopping_metric: str | None
    metrics: dict[str, Number] = field(default_factory=dict)
    cost: Cost | None = None
    leaks: tuple[str, ...] = ()  # its features that know the label
    validation: Number = None
    seed_spread: Number = None
    gradient_below_cutoff: Number = None
    missing_queries: tuple[str, ...] = ()
    against_baseline: AgainstBaseline | None = None
    against_winner: Comparison | None = None  # for all but the baseline, which has the verdict
    scores: str | None = None  # the file, once it is stored
    mlflow_run_id: str | None = None


@record
class AuditResult:
    status: Status
    message: str
    evidence: Any  # of the audit's own type; plain JSON values if the summary was read from a file


@record
class Flag(AuditResult):
    code: str
    runs: tuple[str, ...]
    severity: Severity
    action: str


@record
class Segment(Comparison):
    by: str
    segment: str
    queries: int


@record
class QueryDifference:
    query: str
    winner: float
    baseline: float
    difference: float


@record
class QueryCounts:
    plain: int = 0
    condensed: int = 0
    estimated: int = 0
    true: int | None = None
    left_out: int = 0
    unresolved: int = 0
    order_cannot_matter: int = 0
    left_out_ids: tuple[str, ...] | None = None
    without_judgments: tuple[str, ...] = ()


@record
class ListLength:
    min: int
    median: float
    max: int


@record
class DataFacts:
    source: str | None
    rows: int
    queries: int
    features: int
    incumbent: str | None
    list_length: ListLength
    judged_share: float
    grades: dict[str, int] | None
    label_range: tuple[float, float] | None
    scale: tuple[float, float] | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    evidence: str  # the kind that decides
    evidence_in: tuple[str, ...] = ()  # its columns
    labels_are_clicks: bool = False  # then "judged" means shown, and the plain figure is on raw clicks
    labels_are_a_models: bool = False  # then "judged" means labelled by a model judge
    model_judges: tuple[str, ...] = ()
    empty_queries: int
    unresolved_queries: int
    notes: tuple[str, ...]
    cautions: tuple[str, ...] = ()
    fingerprint: str
    split: str | None


@record
class SkippedCell:
    cell: str
    reason: str


@record
class Cells:
    asked: int
    distinct: int
    skipped: tuple[SkippedCell, ...]


@record
class ToJudge:
    documents: int
    random: int


@record
class EarlierReview:
    verdict: Verdict | None
    metrics: dict[str, dict[str, Number]]  # by run id


@record
class ShippedModel:
    path: str
    folds: int
    mlflow_uri: str | None = None


@record
class Tables:
    """What is too long for `summary.json`, and goes into the files beside it."""

    by_query: pd.DataFrame | None = None
    curves: pd.DataFrame | None = None
    grid: pd.DataFrame | None = None  # the deciding figure, with one axis down and another across
    to_judge: pd.DataFrame | None = None
    examples: tuple[Example, ...] = ()


@record
class Summary:
    format: int = FORMAT
    name: str
    decision: Decision = field(default_factory=lambda: Decision(action="keep", text=""))  # the review's last step
    cautions: tuple[str, ...] = ()
    recommendations: tuple[Recommendation, ...] = ()
    headline: str
    metric: str
    depth: int = 10  # the top of the list, for coverage
    queries: int = 0
    verdict: Verdict | None = None
    flags: tuple[Flag, ...] = ()
    runs: tuple[RunSummary, ...]
    baseline: str | None = None
    swept: tuple[str, ...]
    not_applicable: tuple[str, ...]
    conventions: Conventions
    data: DataFacts
    cells: Cells
    commands: tuple[str, ...]
    versions: dict[str, str]
    before_judgments: EarlierReview | None = None
    audits: dict[str, AuditResult] = field(default_factory=dict)
    effects: tuple[Effect, ...] = ()
    interactions: tuple[Interaction, ...] = ()
    fidelity: tuple[Fidelity, ...] = ()
    segments: tuple[Segment, ...] = ()
    worst_queries: tuple[QueryDifference, ...] = ()
    query_counts: QueryCounts = field(default_factory=QueryCounts)
    to_judge: ToJudge | None = None
    configurations: dict[str, dict[str, Number]] = field(default_factory=dict)  # metrics, with seeds averaged
    only_positives: bool = False
    smaller_run: str | None = None  # one that is as good as the winner, at half of its size or less
    model: ShippedModel | None = None
    mlflow_run_id: str | None = None
    tables: Annotated[Tables, Field(exclude=True)] = field(default_factory=Tables, compare=False, repr=False)

    @property
    def winner(self) -> RunSummary | None:
        return next((run for run in self.runs if self.verdict and run.name == self.verdict.winner), None)

    @property
    def view(self) -> View:
        """The one that decides."""
        if self.verdict and self.verdict.opinion:
            return self.verdict.view
        return "estimated" if self.to_judge and not self.only_positives else "plain"

    @property
    def deciding_key(self) -> str:
        """The deciding figure's key in a run's `metrics`."""
        return view_key(self.metric, self.view)

    def with_run_fields(self, name: Literal["scores", "mlflow_run_id"], by_id: dict[str, Any]) -> Self:
        """The summary once its runs are stored or logged somewhere."""
        return replace(self, runs=tuple(replace(run, **{name: by_id.get(run.id)}) for run in self.runs))  # type: ignore[arg-type]

    def as_earlier(self) -> EarlierReview:
        return EarlierReview(verdict=self.verdict, metrics={run.id: run.metrics for run in self.runs})

    def to_json(self) -> bytes:
        return json_bytes(plain(self))


def view_key(metric: object, view: str) -> str:
    """The name of a run's figure under a view of the unjudged documents."""
    return str(metric) if view == "plain" else f"{metric}:{view}"


def read_summary(folder: Path) -> Summary | None:
    path = folder / SUMMARY
    return parse(Summary, migrations.summary(read_versioned(path, FORMAT)[1]), f"{path}: ") if path.is_file() else None
