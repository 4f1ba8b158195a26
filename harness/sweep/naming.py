"""Runs are named by what differs between them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from harness.config import Config, flatten, plain
from harness.errors import ConfigError, suggest
from harness.records.run import RunRecord
from harness.records.study import Request

_BARE = ("ranker", "objective")  # their values speak for themselves
_TRAINING = (*_BARE, "ties", "unjudged", "pairs", "weighting", "gain", "data.features", "data.candidates", "seed")


def spell(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "+".join(map(spell, value))
    return value if isinstance(value, str) else f"{value:g}" if isinstance(value, float) else json.dumps(value)


def choices_of(config: Config) -> dict[str, str]:
    """The training choices as they were asked for, under the keys that a user types."""
    flat = {key.removesuffix(".name").replace(".settings", ""): value for key, value in flatten(plain(config)).items()}
    chosen = {key: value for key, value in flat.items() if key.startswith(_TRAINING) and key != "objective.target"}
    return {key: spell(value) for key, value in chosen.items() if value is not None or key == "ranker.patience"}


def swept_axes(requests: Sequence[Request]) -> list[str]:
    keys = dict.fromkeys(key for request in requests for key in request.choices)
    swept = [key for key in keys if len({request.choices.get(key) for request in requests}) > 1]
    return sorted(swept, key=lambda key: next(place for place, axis in enumerate(_TRAINING) if key.startswith(axis)))


def name_runs(records: Sequence[RunRecord], axes: Sequence[str]) -> dict[str, tuple[str, str]]:
    """For each run's id, its name and its configuration's name, which leaves out the seed."""
    settings = {record.id: record.settings for record in records if record.name is None}
    keys = [key for key in axes if key != "seed" and len({repr(s.get(key)) for s in settings.values()}) > 1]
    seeded = len({chosen["seed"] for chosen in settings.values()}) > 1
    names = {record.id: (record.name, record.name) for record in records if record.name is not None}
    owners: dict[str, Mapping[str, Any]] = {name: {} for name, _ in names.values()}
    for run_id, chosen in settings.items():
        parts = [_part(key, chosen[key], len(keys)) for key in keys or _BARE if chosen.get(key) is not None]
        candidate, recipe = "/".join(parts) or "default", {**chosen, "seed": None}
        name = f"{candidate}/seed={chosen['seed']}" if seeded else candidate
        if owners.setdefault(candidate, recipe) != recipe or name in {taken for taken, _ in names.values()}:
            candidate, name = f"{candidate}/{run_id[:6]}", f"{name}/{run_id[:6]}"
        names[run_id] = name, candidate
    return names


def _part(key: str, value: Any, parts: int) -> str:
    """Long names drop the keys of the policies too, whose values are all distinct."""
    if key in _BARE or (parts > 3 and key in ("ties", "unjudged", "pairs")):
        return spell(value)
    return f"{key.partition('.')[2] if key.startswith(_BARE) else key}={spell(value)}"


def choose_baseline(wanted: str | None, records: Sequence[RunRecord], names: Mapping[str, tuple[str, str]]) -> str:
    """The baseline's configuration: the one asked for, else the first run that the harness did not train."""
    known = {label: names[record.id][1] for record in records for label in names[record.id]}
    if wanted is None:
        return names[records[0].id][1]
    if wanted not in known:
        raise ConfigError(f"baseline={wanted} is not a run that has scores. {suggest(wanted, known)}")
    return known[wanted]


def check_contributors(contributors: Sequence[str], names: Mapping[str, tuple[str, str]]) -> None:
    known = [configuration for _, configuration in names.values()]
    for name in contributors:
        if name not in known:
            raise ConfigError(f"judge.contributors: no run is named {name!r}. {suggest(name, known)}")
