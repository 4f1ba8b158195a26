"""Features that know the label. No name shows them, so each is tested for what a model would exploit."""

import json
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from harness.arrays import Array, kept_offsets, owners, spread, totals
from harness.data.target_encodings import find_encodings
from harness.errors import quoted

# Of pairs of unequal grade. The best honest feature in the public sets orders 91% of them.
MIN_PAIR_ACCURACY = 0.98
_MIN_PAIRS = 50
_PARTNERS = 30  # each row is paired with so many others
_MAX_PAIRS = 10_000
_MIN_OTHERS = 2  # rows with the same value, for it to be a code and not a document seen twice
_SAMPLE_ROWS = 20_000

# A set of rows gives the label away if it has almost none of the exceptions that its queries would lead one to
# expect, if chance explains that with a probability below e^-50, and if it is large enough to move a metric.
_MAX_EXCEPTIONS = 0.02
_MIN_SURPRISE = 50.0
_MIN_COVERAGE = 0.02
_SURPRISE_IF_EXACT = 20.0  # for a set that is the grade and nothing else, as a small file can show no more
# Logs are noisy: "something happened" may have a few exceptions, if it happens for most of the grade's rows.
_MOST, _NOISY_EXCEPTIONS = 0.5, 0.1
# The best values of a strong, honest feature have few exceptions too, but so have the values next to them.
# So one value must stand out from its neighbours, or else account for much of the grade by itself.
_MIN_NEIGHBOURS_EXCEPTIONS = 0.6
_WIDE_COVERAGE = 0.25
# An exact match is rare, and nearly always relevant. So a flag must mark more of the grade, the more so if it errs.
_FLAG_COVERAGE = 0.1
# Other features foresee an exact match among rows of one grade. They cannot foresee which of those was bought.
_MIN_FORESEEN, _MIN_ROWS = 0.85, 20  # an AUC, and the rows on either side of it
# Cohen's κ of a copy of the label. An honest flag agrees with two grades more easily than a score does with several.
_MIN_KAPPA, _MIN_KAPPA_OF_FLAG = 0.6, 0.65
# A score that errs is near the mark. A copy that errs is anywhere, and so is known at a lower κ.
_MIN_KAPPA_IF_WILD, _WILD = 0.35, 0.6
_MIN_COPIED, _LONGEST_SCALE = 100, 12  # rows, and distinct values
_MAX_GRADES = 5
_SHOWN = 2


@dataclass(frozen=True)
class FeatureLeak:
    feature: str
    finding: str  # completes a sentence that starts with the feature's name


@dataclass(frozen=True)
class _Target:
    """Something about the label that a feature might give away, such as "at least grade 2"."""

    words: str
    holds: Array
    chance: Array  # its share in each row's query

    def exceptions(self, rows: Array) -> float:
        """As a share of those expected."""
        return float(np.sum(~self.holds[rows]) / max(np.sum(1 - self.chance[rows]), 1e-9))

    def coverage(self, rows: Array) -> float:
        return float(self.holds[rows].sum() / self.holds.sum())

    def is_given_away_by(self, rows: Array, allowed: float = _MAX_EXCEPTIONS, is_flag: bool = False) -> bool:
        coverage, exceptions = self.coverage(rows), self.exceptions(rows)
        needed = (_WIDE_COVERAGE if exceptions else _FLAG_COVERAGE) if is_flag else _MIN_COVERAGE
        if coverage < needed or exceptions > (allowed if coverage >= _MOST else _MAX_EXCEPTIONS):
            return False
        surprise = -np.log(self.chance[rows][self.holds[rows]]).sum()
        return bool(surprise >= (_SURPRISE_IF_EXACT if coverage == 1 and exceptions == 0 else _MIN_SURPRISE))


class _Giveaway(NamedTuple):
    finding: str
    marked: Array | None = None  # the rows, if a match could have marked them


def find_feature_leaks(
    features: Array,
    names: Sequence[str],
    labels: Array,
    offsets: Array,
    docs: pd.Series,
    independent: Array,
    worst_grade: float = 0.0,
) -> tuple[FeatureLeak, ...]:
    """Rows must be in an order that owes nothing to their labels, so that the first ones are a fair sample.

    `independent` masks one query of each unit. The rest repeat it, which would make any feature look all-knowing.
    """
    rows, kept = _sample(np.where(independent, labels, np.nan), offsets)
    if not len(rows) or not len(names):
        return ()
    found = find_encodings(features, labels + worst_grade, offsets, docs)
    found |= _telling_features(np.ascontiguousarray(features[rows].T), labels[rows] + worst_grade, kept, found)
    return tuple(FeatureLeak(names[place], found[place]) for place in sorted(found))


def _telling_features(columns: Array, labels: Array, offsets: Array, known: Collection[int]) -> dict[int, str]:
    """The findings, by the features' places. `known` are those that are leaks already."""
    (better, worse), (irrelevant, *grades) = _pairs(labels, offsets), _targets(labels, offsets)
    scale, found = np.unique(labels), dict[int, list[_Giveaway]]()
    for place, values in enumerate(columns):
        if (
            len(better) >= _MIN_PAIRS
            and (accuracy := _pair_accuracy(values, labels, better, worse)) >= MIN_PAIR_ACCURACY
        ):
            found[place] = [_Giveaway(f"alone puts {accuracy:.1%} of the pairs of unequal grade in order")]
        elif giveaways := [*_giveaways(values, grades, irrelevant), *_copies(values, labels, scale, offsets)]:
            found[place] = giveaways
    if not found:
        return {}
    honest = np.delete(columns, [*found, *known], axis=0)
    return {
        place: finding
        for place, giveaways in found.items()
        for finding, marked in reversed(giveaways)
        if marked is None or not _is_foreseen(marked, labels, honest)
    }


def describe_leaks(leaks: Sequence[FeatureLeak]) -> tuple[str, str]:
    """What was found, and the cure."""
    found = " ".join(f"{quoted(leak.feature)} {leak.finding}." for leak in leaks[:_SHOWN])
    found += f" So do {len(leaks) - _SHOWN} more features." if len(leaks) > _SHOWN else ""
    names = [leak.feature for leak in leaks]
    drop, trust = _override("data.features", [f"-{name}" for name in names]), _override("data.trusted", names)
    return (
        f"{found} A run that uses such a feature can neither win nor ship.",
        f"Run again under the same name with `{drop}`. Only if it is known at search time, set `{trust}` instead.",
    )


def _override(key: str, names: Sequence[str]) -> str:
    """As it must be typed in a shell."""
    items = [
        name if re.fullmatch(r"[\w.-]+", name, re.ASCII) else json.dumps(name, ensure_ascii=False) for name in names
    ]
    override = f"{key}=[{','.join(items)}]"
    return shlex.quote(override) if '"' in override else override


def _sample(labels: Array, offsets: Array) -> tuple[Array, Array]:
    """The judged rows of the first queries that have more than one grade."""
    varied = np.fmin.reduceat(labels, offsets[:-1]) < np.fmax.reduceat(labels, offsets[:-1])
    keep = spread(varied, offsets) & ~np.isnan(labels)
    keep &= np.cumsum(keep) <= _SAMPLE_ROWS
    return np.flatnonzero(keep), np.unique(kept_offsets(keep, offsets))


def _pairs(labels: Array, offsets: Array) -> tuple[Array, Array]:
    """The better and the worse row of some pairs within queries."""
    query, firsts, seconds = owners(offsets), [], []
    for gap in range(1, min(_PARTNERS + 1, len(labels))):
        first = np.flatnonzero((query[gap:] == query[:-gap]) & (labels[gap:] != labels[:-gap]))
        firsts.append(first)
        seconds.append(first + gap)
    first, second = np.concatenate(firsts)[:_MAX_PAIRS], np.concatenate(seconds)[:_MAX_PAIRS]
    in_order = labels[first] > labels[second]
    return np.where(in_order, first, second), np.where(in_order, second, first)


def _pair_accuracy(values: Array, labels: Array, better: Array, worse: Array) -> float:
    """Of the best ranker that sees this feature alone. A tie counts half."""

    def margin(scores: Array) -> float:
        return float(np.mean(scores[better] > scores[worse]) - np.mean(scores[better] < scores[worse]))

    as_numbers = [abs(margin(np.where(np.isnan(values), missing, values))) for missing in (-np.inf, np.inf)]
    # As codes in no order: the mean label of the other rows that have the same value.
    codes = pd.factorize(values, use_na_sentinel=False)[0]
    others = np.bincount(codes)[codes] - 1
    means = np.where(
        others >= _MIN_OTHERS, (np.bincount(codes, labels)[codes] - labels) / np.maximum(others, 1), labels.mean()
    )
    return 0.5 + 0.5 * max(*as_numbers, margin(means))


def _targets(labels: Array, offsets: Array) -> list[_Target]:
    """Being irrelevant, then reaching each grade above that."""

    def target(words: str, holds: Array) -> _Target:
        return _Target(words, holds, spread(totals(holds, offsets) / np.diff(offsets), offsets))

    lowest, *grades = np.unique(labels)
    grades = grades[:: -(-len(grades) // _MAX_GRADES)]
    return [
        target(f"the label {lowest:g}", labels == lowest),
        *(target(f"a label of at least {grade:g}", labels >= grade) for grade in grades),
    ]


def _giveaways(values: Array, grades: Sequence[_Target], irrelevant: _Target) -> Iterator[_Giveaway]:
    """A value that marks irrelevant rows is no leak: an honest score of 0 does that, and so may a few empty cells."""

    def finding(state: str, rows: Array, target: _Target) -> _Giveaway:
        words = f"gives the label away: {target.holds[rows].sum():,} of {len(rows):,} rows {state} have {target.words}"
        return _Giveaway(words, None if target is irrelevant else rows)

    missing = np.isnan(values)
    if missing.any():
        for state, mask in (("where it is filled in", ~missing), ("where it is empty", missing)):
            rows = np.flatnonzero(mask)
            yield from (finding(state, rows, t) for t in grades if t.is_given_away_by(rows, _NOISY_EXCEPTIONS))
            if irrelevant.coverage(rows) >= _MOST and irrelevant.is_given_away_by(rows):
                yield finding(state, rows, irrelevant)
    order = np.argsort(values)[: np.sum(~missing)]
    distinct, starts, sizes = np.unique(values[order], return_index=True, return_counts=True)
    is_flag = len(distinct) == 2
    if len(distinct) > 1 and sizes.max() > len(order) / 4:  # a default, such as 0 for "nothing happened"
        usual = distinct[sizes.argmax()]
        rows = order[values[order] != usual]
        state = f"where it is not {usual:g}"
        yield from (finding(state, rows, t) for t in grades if t.is_given_away_by(rows, _NOISY_EXCEPTIONS, is_flag))
    for target in grades:
        hits = np.add.reduceat(target.holds[order], starts, dtype=int) if len(order) else sizes
        for place in np.flatnonzero((hits >= _MIN_COVERAGE * target.holds.sum()) & (hits > 0.9 * sizes)):
            start, size = starts[place], sizes[place]
            rows = order[start : start + size]
            neighbours = np.append(order[max(start - size, 0) : start], order[start + size : start + 2 * size])
            stands_out = target.exceptions(neighbours) >= _MIN_NEIGHBOURS_EXCEPTIONS
            if (stands_out or target.coverage(rows) >= _WIDE_COVERAGE) and target.is_given_away_by(
                rows, is_flag=is_flag
            ):
                yield finding(f"where it is {distinct[place]:g}", rows, target)


def _is_foreseen(marked: Array, labels: Array, others: Array) -> bool:
    """Whether another feature tells the marked rows from the rest of their commonest grade."""
    grades, counts = np.unique(labels[marked], return_counts=True)
    peers = np.flatnonzero(labels == grades[counts.argmax()])
    is_marked = np.isin(peers, marked)
    if min(size := is_marked.sum(), rest := len(peers) - is_marked.sum()) < _MIN_ROWS:
        return False
    table = pd.DataFrame(others[:, peers].T)
    scores = table.loc[:, table.nunique() > 2]  # a flag may record the very same event
    ranks = scores.rank(na_option="top").to_numpy()
    aucs = (ranks[is_marked].sum(axis=0) - size * (size + 1) / 2) / (size * rest)
    return bool(np.any(np.abs(aucs - 0.5) >= _MIN_FORESEEN - 0.5))


def _copies(values: Array, labels: Array, scale: Array, offsets: Array) -> Iterator[_Giveaway]:
    """A second rater, or the label before some corrections: the same grades, under these names or others."""
    rows = np.flatnonzero(~np.isnan(values))
    if len(rows) < _MIN_COPIED or not 1 < len(distinct := np.unique(values[rows])) <= len(scale) + 1 <= _LONGEST_SCALE:
        return
    levels, grades, query = np.searchsorted(distinct, values[rows]), np.searchsorted(scale, labels), owners(offsets)
    readings = [pd.Index(scale).get_indexer(distinct)]
    readings += [np.arange(len(scale)), np.arange(len(scale))[::-1]] if len(distinct) == len(scale) else []
    in_query = np.zeros((len(offsets) - 1, len(scale) + 1))  # the last column is for a value that is no grade
    np.add.at(in_query, (query, grades), 1)
    for reading in readings:
        given, true = reading[levels], grades[rows]
        agrees = given == true
        # Chance is to agree with another row of the query, so that knowing only the query counts for nothing.
        chance = np.mean((in_query[query[rows], given] - agrees) / np.maximum(np.diff(offsets)[query[rows]] - 1, 1))
        kappa, is_flag = (agrees.mean() - chance) / max(1 - chance, 1e-9), len(distinct) == 2
        if len(rows) * (1 - chance) >= _MIN_SURPRISE and (
            kappa >= (_MIN_KAPPA_OF_FLAG if is_flag else _MIN_KAPPA)
            or (kappa >= _MIN_KAPPA_IF_WILD and not is_flag and _errs_wildly(given, true))
        ):
            finding = f"is a copy of the label: it gives the same grade in {agrees.mean():.0%} of {len(rows):,} rows"
            yield _Giveaway(finding, rows[given == given.max()] if is_flag else None)


def _errs_wildly(given: Array, true: Array) -> bool:
    """Whether a wrong grade is given about as readily to rows far below it as to its neighbours, and far above it."""
    sizes, wrong = np.bincount(true, minlength=given.max() + 1), (given != true) & (given >= 0)
    given, true = given[wrong], true[wrong]
    gaps = np.arange(len(sizes))[:, None] - np.arange(len(sizes))
    for side in (1, -1):
        expected = np.sum(((side * gaps > 1) @ sizes / np.maximum((gaps != 0) @ sizes, 1))[given])
        if expected < _MIN_ROWS or np.sum(side * (given - true) > 1) < _WILD * expected:
            return False
    return True
