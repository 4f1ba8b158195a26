"""Features may be named as Vespa names them, in keys, lists and sweeps."""

import pytest

from harness.cli.hydra_edge import HydraTask, amend, compose_config, run_hydra
from harness.training.keys import configure

NAMES = ("bm25(title)", "closeness(field,embedding)", "fieldMatch(body).completeness", "attribute(größe){a}", "7d ctr")


def test_names_in_keys_and_lists():
    lists = [f"data.{key}" for key in ("features", "baselines", "categorical", "trusted", "feature_sets.a.b")]
    keys = dict.fromkeys(lists, NAMES) | {f"ranker.monotone.{name}": "up" for name in NAMES}
    keys |= {"data.without": NAMES[1], "data.incumbent": NAMES[1]}
    typed = [f"++{key}={'[' + ','.join(value) + ']' if key in lists else value}" for key, value in keys.items()]
    for config in (compose_config(typed), amend({}, typed), configure(keys)):
        data = config.data
        assert config.ranker.monotone == dict.fromkeys(NAMES, "up")
        assert data.features == data.baselines == data.categorical == data.trusted == data.feature_sets["a.b"] == NAMES
        assert data.without == data.incumbent == NAMES[1]


@pytest.mark.usefixtures("here")
def test_sweeps_over_names():
    batches = []
    axes = [f"data.without=none,{NAMES[1]}", f"+ranker.monotone.{NAMES[2]}=up,down", f"+ranker.monotone.{NAMES[0]}=up"]
    run_hydra(HydraTask(None, lambda batch: batches.append(batch) or [0.0] * 4), axes)
    assert [(config.data.without, config.ranker.monotone) for config in batches[0].configs] == [
        (without, {NAMES[2]: way, NAMES[0]: "up"}) for without in (None, NAMES[1]) for way in ("up", "down")
    ]
    assert f"{NAMES[2]}=up" in batches[0].labels[0]
