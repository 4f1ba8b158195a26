"""What a model learns from, against the formulas worked out in pandas."""

import numpy as np
import pytest
from support import click_log, configure, table

import harness
from harness.training.cell import TOP_CLICK_GRADE, resolve
from harness.training.parts import CondensedMetric, Part
from harness.training.targets import targets_of


def targets(data, queries=True, **keys):
    return targets_of(resolve(configure(**keys), data), data, np.ones(len(data.query_ids), bool) & queries)


@pytest.mark.parametrize("debias", ["ips", "none"])
def test_a_label_is_the_smoothed_click_rate_on_a_scale_that_the_folds_own_queries_set(debias, monkeypatch):
    monkeypatch.setattr(
        "harness.training.targets._predicted_rates",
        lambda data, features, known, shown, *_: np.where(shown, 0.2, np.nan),
    )
    log = click_log(20, 10, jitter=0.3).assign(propensity=lambda rows: 1 / rows["position"])
    data, seen = harness.load(log, columns={"propensity": "propensity"}), np.arange(20) < 8
    looks = log["propensity" if debias == "ips" else "position"].groupby(log["doc"])
    looks = (looks.sum(min_count=1) if debias == "ips" else looks.count().replace(0, np.nan))[data.docs]
    rates = (log.groupby("doc")["clicked"].sum()[data.docs] + 4) / (looks + 4 / 0.2)
    low, high = rates[seen.repeat(12)].quantile([1 / 3, 0.99])
    found = targets(data, seen, debias=debias)
    np.testing.assert_allclose(found.labels, TOP_CLICK_GRADE * ((rates - low) / (high - low)).clip(0, 1), atol=1e-5)
    assert found.known.tolist() == looks.notna().tolist() and not found.known.all()


@pytest.mark.parametrize(("only_positives", "expected"), [(True, 1 / 3), (False, 1 / 2)])
def test_training_stops_on_unmarked_rows_too_but_not_on_unjudged_ones(only_positives, expected):
    frame = table(10, 3).assign(label=[np.nan, 0, 1] * 10, a=[3, 2, 1] * 10)
    data = harness.load(frame, only_positives=only_positives)
    part = Part.of_queries(data, targets(data), np.ones(10, bool))
    assert CondensedMetric(part, "mrr", configure().eval.conventions)(data.features[:, 0]) == pytest.approx(expected)
