"""Features that know the label. No name shows them, so each is tested for what a model would exploit."""

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from harness.arrays import Array, kept_offsets, owners, spread, totals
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

    def is_given_away_by(self, rows: Array, allowed: float = _MAX_EXCEPTIONS) -> bool:
        coverage, exceptions = self.coverage(rows), self.exceptions(rows)
        if coverage < _MIN_COVERAGE or exceptions > (allowed if coverage >= _MOST else _MAX_EXCEPTIONS):
            return False
        surprise = -np.log(self.chance[rows][self.holds[rows]]).sum()
        return bool(surprise >= (_SURPRISE_IF_EXACT if coverage == 1 and exceptions == 0 else _MIN_SURPRISE))


def find_feature_leaks(
    features: Array, names: Sequence[str], labels: Array, offsets: Array, worst_grade: float = 0.0
) -> tuple[FeatureLeak, ...]:
    """Rows must be in an order that owes nothing to their labels, so that the first ones are a fair sample."""
    rows, offsets = _sample(labels, offsets)
    if not len(rows) or not len(names):
        return ()
    labels, (better, worse) = labels[rows], _pairs(labels[rows], offsets)
    irrelevant, *grades = _targets(labels, offsets, worst_grade)
    leaks = []
    for name, values in zip(names, np.ascontiguousarray(features[rows].T), strict=True):
        if (
            len(better) >= _MIN_PAIRS
            and (accuracy := _pair_accuracy(values, labels, better, worse)) >= MIN_PAIR_ACCURACY
        ):
            leaks.append(FeatureLeak(name, f"alone puts {accuracy:.1%} of the pairs of unequal grade in order"))
        elif finding := next(_giveaways(values, grades, irrelevant), None):
            leaks.append(FeatureLeak(name, finding))
    return tuple(leaks)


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


def _targets(labels: Array, offsets: Array, worst_grade: float) -> list[_Target]:
    """Being irrelevant, then reaching each grade above that."""

    def target(words: str, holds: Array) -> _Target:
        return _Target(words, holds, spread(totals(holds, offsets) / np.diff(offsets), offsets))

    lowest, *grades = np.unique(labels)
    grades = grades[:: -(-len(grades) // _MAX_GRADES)]
    return [
        target(f"the label {lowest + worst_grade:g}", labels == lowest),
        *(target(f"a label of at least {grade + worst_grade:g}", labels >= grade) for grade in grades),
    ]


def _giveaways(values: Array, grades: Sequence[_Target], irrelevant: _Target) -> Iterator[str]:
    """A value that marks irrelevant rows is no leak: an honest score of 0 does that, and so may a few empty cells."""

    def finding(state: str, rows: Array, target: _Target) -> str:
        return f"gives the label away: {target.holds[rows].sum():,} of {len(rows):,} rows {state} have {target.words}"

    missing = np.isnan(values)
    if missing.any():
        for state, mask in (("where it is filled in", ~missing), ("where it is empty", missing)):
            rows = np.flatnonzero(mask)
            yield from (finding(state, rows, t) for t in grades if t.is_given_away_by(rows, _NOISY_EXCEPTIONS))
            if irrelevant.coverage(rows) >= _MOST and irrelevant.is_given_away_by(rows):
                yield finding(state, rows, irrelevant)
    order = np.argsort(values)[: np.sum(~missing)]
    distinct, starts, sizes = np.unique(values[order], return_index=True, return_counts=True)
    if len(distinct) > 1 and sizes.max() > len(order) / 4:  # a default, such as 0 for "nothing happened"
        usual = distinct[sizes.argmax()]
        rows = order[values[order] != usual]
        state = f"where it is not {usual:g}"
        yield from (finding(state, rows, t) for t in grades if t.is_given_away_by(rows, _NOISY_EXCEPTIONS))
    for target in grades:
        hits = np.add.reduceat(target.holds[order], starts, dtype=int) if len(order) else sizes
        for place in np.flatnonzero((hits >= _MIN_COVERAGE * target.holds.sum()) & (hits > 0.9 * sizes)):
            start, size = starts[place], sizes[place]
            rows = order[start : start + size]
            neighbours = np.append(order[max(start - size, 0) : start], order[start + size : start + 2 * size])
            stands_out = target.exceptions(neighbours) >= _MIN_NEIGHBOURS_EXCEPTIONS
            if (stands_out or target.coverage(rows) >= _WIDE_COVERAGE) and target.is_given_away_by(rows):
                yield finding(f"where it is {distinct[place]:g}", rows, target)
