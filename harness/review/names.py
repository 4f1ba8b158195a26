"""Runs are named by what differs between them."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from harness.config import AXES, Config
from harness.errors import ConfigError, suggest
from harness.records.run import RunName, RunRecord
from harness.records.study import AskedCell, choices_of, spell

_BARE = ("ranker", "objective")  # their values speak for themselves
_POLICIES = ("ties", "unjudged", "pairs")  # their values are all distinct, so a long name can drop their keys
_SHORT_NAME = 3  # parts


def swept_axes(requests: Sequence[AskedCell]) -> list[str]:
    keys = dict.fromkeys(key for request in requests for key in request.choices)
    swept = [key for key in keys if len({request.choices.get(key) for request in requests}) > 1]
    return sorted(swept, key=lambda key: next(place for place, axis in enumerate(AXES) if key.startswith(axis)))


def not_applicable(requests: Sequence[AskedCell], records: Sequence[RunRecord], axes: Sequence[str]) -> tuple[str, ...]:
    """The settings that were swept or set, and that some run has no use for."""
    usual, used = choices_of(Config()), {record.id: record.settings for record in records}
    unused = []
    for request in (request for request in requests if request.run in used):
        for key, value in request.choices.items():
            was_asked = key in axes or value != usual.get(key)
            null_is_a_choice = key == "ranker.patience" or (key == "ranker.leaves" and value == "auto")
            if was_asked and not null_is_a_choice and used[str(request.run)].get(key) is None:
                unused.append(key)
    return tuple(dict.fromkeys(unused))


def name_runs(records: Sequence[RunRecord], axes: Sequence[str]) -> dict[str, RunName]:
    """By id, in the order of the records."""
    trained = [record.settings for record in records if record.name is None]
    keys = [key for key in axes if key != "seed" and len({repr(settings.get(key)) for settings in trained}) > 1]
    seeded = len({settings["seed"] for settings in trained}) > 1
    names = {record.id: RunName(record.name, record.name) for record in records if record.name is not None}
    recipes: dict[str, Mapping[str, Any]] = {name.run: {} for name in names.values()}
    for record in (record for record in records if record.name is None):
        settings, sets = record.settings, record.config.get("data", {}).get("feature_sets", ())
        parts = [_part(key, settings[key], len(keys), sets) for key in keys or _BARE if settings.get(key) is not None]
        configuration, recipe = (
            "/".join(parts) or ("all_features" if "data.without" in keys else "default"),
            {**settings, "seed": None},
        )
        run = f"{configuration}/seed={settings['seed']}" if seeded else configuration
        is_taken = recipes.setdefault(configuration, recipe) != recipe or run in {name.run for name in names.values()}
        suffix = f"/{record.id[:6]}" if is_taken else ""
        names[record.id] = RunName(run + suffix, configuration + suffix)
    return {record.id: names[record.id] for record in records}


def _part(key: str, value: Any, parts: int, sets: Collection[str]) -> str:
    if key in _BARE or (parts > _SHORT_NAME and key in _POLICIES):
        return spell(value)
    is_short = key.startswith(_BARE) or key == "data.without" or (key == "data.features" and _is_named(value, sets))
    return f"{key.partition('.')[2] if is_short else key}={spell(value)}"


def _is_named(features: Any, sets: Collection[str]) -> bool:
    """Whether `data.features` is made of named sets alone."""
    return bool(sets) and (features == "all" or all(rule.removeprefix("-") in {"all", *sets} for rule in features))


def choose_baseline(wanted: str | None, names: Sequence[RunName]) -> str:
    """The baseline's configuration: the one asked for, else the first."""
    if wanted is None:
        return names[0].configuration
    known = {label: name.configuration for name in names for label in name}
    if wanted not in known:
        raise ConfigError(f"baseline={wanted} is not a run that has scores. {suggest(wanted, known)}")
    return known[wanted]


def check_contributors(contributors: Sequence[str], names: Mapping[str, RunName]) -> None:
    known = [name.configuration for name in names.values()]
    for name in contributors:
        if name not in known:
            raise ConfigError(f"judge.contributors: no run is named {name!r}. {suggest(name, known)}")
