"""Where the loss and the metric part ways. Raw losses of different objectives are never compared."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.audits.contrasts import contrast, pooled
from harness.audits.evidence import Entry, Evidence, Table, View
from harness.audits.flags.finding import NOTHING_TRAINED, Finding, audit, not_assessable, severity_for
from harness.audits.standing import Standing
from harness.errors import count

MAX_TIED_SHARE = 0.2
LONGEST, MAX_LONGEST_SHARE = 0.1, 0.5
_NOT_OF_THE_LOSS = ("ranker", "data.features", "seed")


def _trained(evidence: Evidence) -> list[str]:
    return [name for name in evidence.candidates if evidence.seeds(name)[0].record.kind == "trained"]


@audit
def surrogate_gap(standing: Standing) -> Finding:
    evidence, names = standing.evidence, _trained(standing.evidence)
    if not names:
        return not_assessable(NOTHING_TRAINED)
    by_metric, by_loss, half = (_checkpoint(evidence, name) for name in ("at_best_metric", "at_best_loss", "at_half"))
    lost, matters = pooled(evidence, by_metric - by_loss, names), evidence.config.eval.min_effect / 2
    along: dict[str, dict[str, Any]] = {}
    for column, name in enumerate(names):
        entry = evidence.seeds(name)[0]
        place = evidence.entries.index(entry)
        along[name] = {
            "lost": lost.paired.mean[column],
            "interval": [lost.low[column], lost.high[column]],
            "best_metric_round": np.median(entry.record.best_metric_rounds),
            "best_loss_round": np.median(entry.record.best_loss_rounds),
            "queries_at_odds": _queries_at_odds(evidence, entry, by_metric[:, place] - half[:, place]),
        }
    across = _across_runs(standing, names)
    costs = {name: gap["lost"] for name, gap in along.items() if gap["interval"][0] > 0}
    costs |= {gap["by_loss"]: gap["difference"] for gap in across if gap["interval"][0] > 0}
    flagged, details = [name for name, cost in costs.items() if cost >= matters], {"along": along, "across": across}
    most = max(costs.values(), default=0)
    if not flagged:
        return Finding("clear", "Choosing a round or a run by the loss costs no clear amount of the metric.", details)
    message = f"For {count(len(flagged), 'run')}, choosing by the loss costs up to {most:.3f} {evidence.metric}."
    action = "Stop and select on the metric, as this review does, or use a metric-weighted objective."
    return Finding("raised", message, details, flagged, severity_for(standing, flagged), action)


@audit
def tie_waste(standing: Standing) -> Finding:
    evidence = standing.evidence
    entries = {name: evidence.seeds(name)[0] for name in _trained(evidence)}
    details: dict[str, Any] = {
        name: entry.record.census | {"tie_spread": _tie_spread(evidence, entry)} for name, entry in entries.items()
    }
    shares = {name: census["gradient"]["tied"] for name, census in details.items() if census["gradient"]}
    if not shares:
        return Finding(
            "not_assessable", "No run here has a loss made of pairs." if entries else NOTHING_TRAINED, details
        )
    flagged = [name for name, share in shares.items() if share > MAX_TIED_SHARE]
    message = f"Pairs of equal grade take up to {max(shares.values()):.0%} of a run's gradient."
    if not flagged:
        return Finding("clear", message, details)
    action = "Keep such a tie policy only if the effect of `ties` shows that it pays; else set `ties=skip`."
    return Finding("raised", message, details, flagged, severity_for(standing, flagged), action)


@audit
def query_dominance(standing: Standing) -> Finding:
    evidence, details = standing.evidence, dict[str, dict[str, Any]]()
    for name in _trained(evidence):
        shares, sizes = map(evidence.seeds(name)[0].stored.array, ("gradient_shares", "training_sizes"))
        longest = np.argsort(-sizes, kind="stable")[: max(round(LONGEST * len(sizes)), 1)]
        if len(sizes) >= 1 / LONGEST and shares.any():
            share, is_long = shares[longest].sum(), np.isin(np.arange(len(sizes)), longest)
            margin = 1.96 * np.linalg.norm(shares * (is_long - share))
            details[name] = {
                "longest_share": share,
                "interval": [max(share - margin, 0), min(share + margin, 1)],
                "effective_queries": 1 / (shares @ shares),
                "queries": len(shares),
            }
    if not details:
        return not_assessable("It needs a run trained on at least ten queries.")
    flagged = [name for name, found in details.items() if found["longest_share"] > MAX_LONGEST_SHARE]
    most = max(found["longest_share"] for found in details.values())
    message = f"The longest tenth of the training queries supplies up to {most:.0%} of a run's gradient."
    if not flagged:
        return Finding("clear", message, details)
    return Finding("raised", message, details, flagged, severity_for(standing, flagged), "Try `weighting=query`.")


def _view(evidence: Evidence) -> View:
    return "condensed" if evidence.relevance else "plain"


def _checkpoint(evidence: Evidence, name: str) -> Array:
    """The test metric of each run's model at some round, from before any refit."""
    collection, columns = evidence.collection, []
    for entry in evidence.entries:
        ranking = entry.ranking
        if entry.record.kind == "trained":
            ranking = collection.settle_ties(collection.rank(entry.stored.array("rows"), entry.stored.array(name)))
        columns.append(evidence.measure([ranking], _view(evidence), evidence.metric).values)
    return np.hstack(columns)


def _queries_at_odds(evidence: Evidence, entry: Entry, gained: Array) -> dict[str, Any]:
    """The test queries whose loss improved over the second half of training while their metric fell."""
    places = np.searchsorted(evidence.collection.queries, entry.stored.array("loss_queries"))
    places = places[(entry.stored.array("loss_change") < 0) & ~np.isnan(gained[places])]
    fell = places[gained[places] < -1e-9]
    worst = fell[np.argsort(gained[fell], kind="stable")[:3]]
    return {
        "loss_improved": len(places),
        "metric_fell": len(fell),
        "worst": evidence.collection.query_ids[worst].tolist(),
    }


def _across_runs(standing: Standing, names: list[str]) -> list[dict[str, Any]]:
    """Among runs that share a loss: the one with the best validation loss against the best validation metric."""
    evidence, families = standing.evidence, defaultdict(list)
    for name in names:
        record = evidence.seeds(name)[0].record
        loss = {key: value for key, value in record.settings.items() if not key.startswith(_NOT_OF_THE_LOSS)}
        families[repr(loss)].append(name)

    def mean(name: str, key: str) -> float:
        return float(np.mean([getattr(entry.record, key) or 0.0 for entry in evidence.seeds(name)]))

    choices = [
        (
            max(family, key=lambda name: mean(name, "validation")),
            min(family, key=lambda name: mean(name, "validation_loss")),
        )
        for family in families.values()
    ]
    choices = [(by_metric, by_loss) for by_metric, by_loss in choices if by_metric != by_loss]
    if not choices:
        return []
    tables: list[Table] = [evidence.table(_view(evidence))]
    found = contrast(evidence, [standing.lead(*choice) for choice in choices], tables)
    return [{"by_metric": a, "by_loss": b, **found.describe(column)} for column, (a, b) in enumerate(choices)]


def _tie_spread(evidence: Evidence, entry: Entry) -> float:
    """The spread of scores within a grade, as a share of their spread within a query."""
    collection, ranking = evidence.collection, entry.tied
    scores, query, labels = (
        pd.Series(ranking.scores),
        collection.owner[ranking.rows],
        collection.grades.labels[ranking.rows],
    )
    scores = scores.where(~np.isnan(labels))
    within_grade, within_query = (
        ((scores - scores.groupby(keys).transform("mean")) ** 2).sum() for keys in ([query, labels], [query])
    )
    return float(np.sqrt(within_grade / within_query)) if within_query else np.nan
