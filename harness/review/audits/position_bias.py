"""Whether clicks depend on where results were shown, and how far they agree with any judgments."""

import numpy as np

from harness.arrays import Array, kept_offsets
from harness.errors import quoted
from harness.estimation.examination import Curve, CurveSource
from harness.estimation.lineup import Lineup
from harness.metrics.definitions import pair_accuracy
from harness.metrics.paired import interval
from harness.metrics.ranking import rank
from harness.records.comparisons import Interval, Number, record
from harness.records.summary import Severity
from harness.review.audits.finding import Finding, audit
from harness.review.contest import Contest

MIN_EXPONENT = 0.05  # the tenth result is then looked at a tenth less than the first
_CLEAR = 2.33  # standard errors, for one false alarm in a hundred
_SHOWN_POSITIONS, _QUOTED_POSITION = 40, 10
SOURCES: dict[CurveSource, str] = {
    "propensities": "the log's own propensities",
    "randomised": "the searches that were shown in random order",
    "repeats": "results that were shown at several positions",
}


@record
class Agreement:
    """The share of judged pairs of unequal grade, both shown, that click rates put in the judges' order."""

    raw: Number
    debiased: Number
    interval: Interval  # of the debiased share


@record
class Examination:
    source: CurveSource
    exponent: float  # the curve is about 1 / position^exponent
    exponents: Interval  # its interval, or the assumed range
    curve: tuple[float, ...]  # against the first position
    low: tuple[float, ...]
    high: tuple[float, ...]
    agreement: Agreement | None


@audit
def position_bias(contest: Contest) -> Finding:
    lineup = contest.lineup
    curve = lineup.curve
    if curve is None:
        return Finding.not_assessable("There is no click log.")
    looks, low, high = (tuple(values[:_SHOWN_POSITIONS]) for values in (curve.examination(), *curve.band()))
    agreement = _agreement(lineup, curve) if lineup.data.evidence.grades else None
    evidence = Examination(
        source=curve.source, exponent=curve.exponent, exponents=curve.exponents, curve=looks, low=low, high=high,
        agreement=agreement,
    )  # fmt: skip
    if curve.is_measured:
        at = min(len(looks), _QUOTED_POSITION) - 1
        ends = f" ({low[at]:.0%} to {high[at]:.0%})" if high[at] > low[at] else ""
        share = f"{looks[at]:.0%}{ends}"
        message = f"Position {at + 1} is looked at {share} as often as the first, going by {SOURCES[curve.source]}."
        action = "Do not quote the raw click figure alone."
    else:
        message = (
            "The order hardly varies in this log, so position cannot be told from relevance. Users may look at "
            "position k anywhere from as often as the first to 1/k² as often."
        )
        action = "Shuffle the top results in a small share of searches, or have `to_judge.csv` filled in."
    if agreement and agreement.debiased is not None and agreement.raw is not None:
        message += f" Debiased clicks order {agreement.debiased:.0%} of judged pairs as the judges do"
        message += f", and raw ones {agreement.raw:.0%}."
    if curve.is_measured and curve.exponent < max(_CLEAR * curve.exponent_error, MIN_EXPONENT):
        return Finding.clear(message, evidence)
    severity: Severity = "low" if agreement else "high"
    return Finding(
        "raised", message, evidence, lineup.configurations, severity, action, _caution(contest, curve, agreement)
    )


def _caution(contest: Contest, curve: Curve, agreement: Agreement | None) -> str:
    if contest.winner is None:
        return ""
    if agreement:
        share = agreement.debiased
        agree = "" if share is None else f" The two order {share:.0%} of pairs alike."
        return f"Judgments decide this, not clicks.{agree}"
    if not curve.is_measured:
        return "The order hardly varies, so position bias is unknown. The interval covers anything from none to severe."
    raw = contest.evaluator.compare(contest.winner, contest.baseline, "plain").mean
    return f"Users click more near the top. Uncorrected for that, {quoted(contest.winner)} would show {raw:+.3f}."


def _agreement(lineup: Lineup, curve: Curve) -> Agreement:
    collection, clicks = lineup.collection, lineup.data.evidence.clicks
    assert clicks is not None

    def in_order(examinations: Array) -> Array:
        rates = collection.of_rows(clicks.total / np.where(examinations > 0, examinations, np.nan))
        both = collection.grades.judged & ~np.isnan(rates)
        ranking = rank(rates[both], kept_offsets(both, collection.offsets))
        ranking = ranking._replace(rows=np.flatnonzero(both)[ranking.rows])
        return np.where(ranking.sizes > 0, pair_accuracy(ranking, collection.grades, None), np.nan)

    confidence = lineup.config.eval.confidence
    debiased, low, high = interval(in_order(curve.examinations(clicks)), confidence, collection.units)
    raw = interval(in_order(clicks.impressions), confidence, collection.units)[0]
    return Agreement(raw=raw, debiased=debiased, interval=(low, high))
