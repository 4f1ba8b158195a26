"""Features that were computed from the very labels that they are to predict, such as a document's mean label.

How well such a feature ranks does not show it, as an honest prior may rank better. It shows in knowing the labels'
noise: documents with the same honest prior still differ in their mean label by chance, and with the same encoding they
do not.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from harness.arrays import Array, owners

_SAMPLE_DOCS, _SAMPLE_ROWS = 5_000, 5_000
_MAX_THRESHOLDS = 4
_NEARLY, _MOSTLY = 0.25, 0.9  # a document's own feature moves less than so many deviations, in this share of them
_MAX_SCATTER = 2 / 3  # of what chance gives. An honest feature leaves 1 or more, and a plain mean leaves 0
_LEAST_SCATTER = 0.01  # grades are few, so some documents agree exactly by chance
_MIN_SURPRISE = 12.0  # chance explains it with a probability below about e^-12
_ALWAYS, _MIN_PAIRS = 0.98, 50
_ROUGHLY = 0.1  # of the labels' standard deviation, which allows for rounding and for a sample


class _Tally(NamedTuple):
    """Something that may have been averaged, such as the label, with a place for each group of rows."""

    sizes: Array
    means: Array
    variances: Array  # of one row about its group's mean

    @classmethod
    def of(cls, values: Array, groups: Array) -> "_Tally":
        sizes = np.bincount(groups)
        means = np.bincount(groups, values) / sizes
        return cls(sizes, means, np.bincount(groups, (values - means[groups]) ** 2) / np.maximum(sizes - 1, 1))

    def scatter(self, first: Array, second: Array, as_sums: bool = False) -> tuple[float, float]:
        """How far these pairs of groups are apart, as a share of what chance gives, and its degrees of freedom."""
        scale = self.sizes if as_sums else np.ones(len(self.sizes))
        values, weights = scale * self.means, scale**2 / self.sizes
        noise, total = weights * self.variances, weights[first] + weights[second]
        seen, expected = (values[first] - values[second]) ** 2 / total, (noise[first] + noise[second]) / total
        if not expected.any():
            return np.inf, 0.0
        return seen.sum() / expected.sum(), expected.sum() ** 2 / np.sum(expected**2) / 2  # neighbours share a group


def find_encodings(features: Array, labels: Array, offsets: Array, docs: pd.Series) -> dict[int, str]:
    """The findings, by the features' places. NaN is no label."""
    rows = np.flatnonzero(~np.isnan(labels))
    queries, codes = owners(offsets)[rows], pd.factorize(docs)[0][rows]
    found = dict(_means_of_any_group(features, rows, labels[rows], queries))
    recurring = np.flatnonzero(np.bincount(codes) > 1)
    if len(recurring):
        kept = np.flatnonzero(np.isin(codes, recurring[:: -(-len(recurring) // _SAMPLE_DOCS)]))
        kept = kept[np.argsort(codes[kept], kind="stable")]
        groups = pd.factorize(codes[kept])[0]
        found |= _of_other_rows(features, rows[kept], labels[rows[kept]], groups)
        found |= _of_documents(features, rows[kept], groups, list(_tallies(labels[rows], queries, kept, groups)))
    return found


def _tallies(labels: Array, queries: Array, kept: Array, docs: Array) -> Iterator[_Tally]:
    """Of the label, its gain, and its reaching each grade."""
    grades = np.unique(labels)[1:]
    gains = np.exp2(np.minimum(labels - labels.min(), 30))
    reached = [labels >= grade for grade in grades[:: -(-len(grades) // _MAX_THRESHOLDS)]]
    for values in (labels, *((gains, *reached) if len(grades) > 1 else ())):
        of_queries = np.bincount(queries, values)[queries[kept]] / np.bincount(queries)[queries[kept]]
        tally, centred = _Tally.of(values[kept], docs), _Tally.of(values[kept] - of_queries, docs)
        # Documents that meet in the same queries share those queries' luck, so it cannot set them apart.
        yield tally._replace(variances=min(tally.variances, centred.variances, key=np.sum))


def _of_documents(features: Array, rows: Array, docs: Array, tallies: list[_Tally]) -> Iterator[tuple[int, str]]:
    """Any function of a document's labels and their number, as documents that are next in value show."""
    starts, sizes = np.flatnonzero(np.diff(docs, prepend=-1)), tallies[0].sizes

    def neighbours(order: Array) -> Iterator[tuple[Array, Array, bool]]:
        yield from ((order[:-1], order[1:], as_sums) for as_sums in (False, True))
        order = order[np.argsort(sizes[order], kind="stable")]
        alike = sizes[order[:-1]] == sizes[order[1:]]
        yield order[:-1][alike], order[1:][alike], False

    # Where each document answers just one query, say, their labels are alike whatever the feature.
    blind = [min(1, *(tally.scatter(*pairs)[0] for pairs in neighbours(np.arange(len(sizes))))) for tally in tallies]
    for place, (values, again) in enumerate(zip(*(features[rows[starts + n]].T for n in (0, 1)), strict=True)):
        filled = np.flatnonzero(~(np.isnan(values) | np.isnan(again)))
        values, again = values[filled].astype(float), again[filled].astype(float)
        if len(filled) < 2 or np.mean(np.abs(values - again) < _NEARLY * values.std()) < _MOSTLY:
            continue
        if any(
            _is_too_even(*tally.scatter(*pairs), usual)
            for pairs in neighbours(filled[np.argsort(values, kind="stable")])
            for tally, usual in zip(tallies, blind, strict=True)
        ):
            yield place, "was computed from its document's labels: it follows even their chance ups and downs"


def _is_too_even(scatter: float, freedom: float, usual: float = 1.0) -> bool:
    """By Chernoff's bound on the lower tail of χ²."""
    if not scatter < _MAX_SCATTER * usual:
        return False
    share = max(scatter / usual, _LEAST_SCATTER)
    return bool(freedom / 2 * (share - 1 - np.log(share)) >= _MIN_SURPRISE)


def _of_other_rows(features: Array, rows: Array, labels: Array, docs: Array) -> Iterator[tuple[int, str]]:
    """A leave-one-out mean is the document's total less the row's own label, which trees can read back."""
    pairs = np.flatnonzero(docs[1:] == docs[:-1])
    steps = np.sign(labels[pairs + 1] - labels[pairs])
    level, unequal = pairs[steps == 0][:_SAMPLE_ROWS], pairs[steps != 0][:_SAMPLE_ROWS]
    if min(len(level), len(unequal)) < _MIN_PAIRS:
        return
    stays = np.mean(features[rows[level]] == features[rows[level + 1]], axis=0)
    rises = features[rows[unequal + 1]] > features[rows[unequal]]
    falls = features[rows[unequal + 1]] < features[rows[unequal]]
    opposes = np.mean(np.where(steps[steps != 0][:_SAMPLE_ROWS, None] > 0, falls, rises), axis=0)
    for place in np.flatnonzero(np.minimum(stays, opposes) >= _ALWAYS):
        yield int(place), "was computed from its document's labels: within one, it falls just when the label rises"


def _means_of_any_group(features: Array, rows: Array, labels: Array, queries: Array) -> Iterator[tuple[int, str]]:
    """A plain mean needs no ids, and may be a brand's or a seller's: it is the mean of the rows that share it."""
    step, slack = -(-len(rows) // _SAMPLE_ROWS), _ROUGHLY * labels.std()
    sample = features[rows[::step]]
    in_range = np.all((sample >= labels.min() - slack) & (sample <= labels.max() + slack), axis=0)
    for place in np.flatnonzero(in_range):
        if abs(sample[:, place].mean(dtype=float) - labels.mean()) > slack:
            continue
        values = features[rows, place].astype(float)
        if not np.any((values[1:] != values[:-1]) & (queries[1:] == queries[:-1])):  # a query's own mean ranks nothing
            continue
        groups, distinct = pd.factorize(values, use_na_sentinel=False)
        sizes, means, variances = _Tally.of(labels, groups)
        if variances.any() and _is_too_even(
            np.sum(sizes * (means - distinct) ** 2) / variances.sum(), variances.sum() ** 2 / np.sum(variances**2)
        ):
            yield int(place), "is the mean label of the rows that share its value"
