"""The Hydra edge: arguments in, typed settings out. No `DictConfig` goes further."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from harness.config import Config, amended, flatten, parse
from harness.credentials import escaped
from harness.errors import ConfigError, HarnessError, suggest
from harness.files import CONF
from harness.training.keys import MAPPINGS, objective_config

# Values that are text as typed. Hydra would read 2024_01 as a number, and refuse `(`, `=` or non-ASCII.
_TEXT_KEY = re.compile(
    r"\+{0,2}(name|baseline|eval\.metric|tracking\.\w+|data\.(path|judgments|clicks|model_labels|incumbent|columns\.\w+)|hydra\.launcher\.address)"
)


def as_typed(argument: str) -> str:
    key, _, value = argument.partition("=")
    if key.lstrip("+") == "eval.metrics" and "(" in value and not re.search(r"(^|[\[,])\s*['\"]", value):
        names = re.findall(r"(?:[^,()\[\]]|\([^)]*\))+", value.replace("'", ""))
        return f"{key}=[{','.join(repr(name.strip()) for name in names)}]"
    if key == "eval.metric" and "(" not in value:
        return argument
    is_list = key.endswith((".label", ".show", ".model_labels")) and value.startswith("[")
    if not _TEXT_KEY.fullmatch(key) or value in ("", "null") or is_list or re.fullmatch(r"'.*'|\".*\"", value):
        return argument
    if "," in value and key.lstrip("+") in (
        "data.incumbent",
        "data.columns.label",
        "data.columns.show",
        "data.model_labels",
    ):
        return argument  # a sweep, to be refused as one
    value = escaped(value) if key.endswith((".uri", ".address")) else value
    return f"{key}={QuotedString(value.replace('${', chr(92) + '${'), Quote.single).with_quotes()}"


def to_config(composed: DictConfig) -> Config:
    keys = [str(key) for key in composed if key != "hydra"]
    values: Any = OmegaConf.to_container(OmegaConf.masked_copy(composed, keys), resolve=True, throw_on_missing=True)
    return parse(Config, values | {"objective": objective_config(values["objective"])})


def compose_config(overrides: Sequence[str]) -> Config:
    with plain_errors(), initialize_config_dir(str(CONF), version_base="1.3"):
        return to_config(compose("config", [as_typed(override) for override in overrides]))


def amend(values: dict[str, Any], overrides: Sequence[str]) -> Config:
    """Stored settings with some keys changed."""
    with plain_errors():
        for override in OverridesParser.create().parse_overrides([as_typed(override) for override in overrides]):
            if override.is_sweep_override():
                raise ConfigError(f"{override.input_line}: this command takes one value. Write a list as [a,b].")
            values = amended(values, {override.key_or_group: override.value()})
    return parse(Config, values)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Hydra's complaints as one line each. Its advice to add `+` is dropped: an unknown key is refused either way."""
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        if isinstance(error.__cause__, HarnessError):
            raise error.__cause__ from None
        raise ConfigError(_explain(error)) from None


def _explain(error: Exception) -> str:
    message = str(error)
    if isinstance(error, MissingConfigException) and error.missing_cfg_file:
        group, _, value = error.missing_cfg_file.rpartition("/")
        return f"Unknown {group} {value!r}. {suggest(value, error.options or [])}"
    if key := re.match(r"Could not override '([^']*)'", message):
        if key[1].startswith(MAPPINGS) or key[1] == "experiment":
            return f"{key[1]} is not there until you add it: write +{key[1]}=..."
        known: Any = OmegaConf.to_container(OmegaConf.load(f"{CONF}/config.yaml"))
        close = get_close_matches(key[1], [*known, *flatten(known)], n=1)
        return f"Unknown key {key[1]}. " + (f"Did you mean {close[0]}?" if close else "`--cfg job` lists the keys.")
    lines = [line.strip() for line in message.splitlines() if line.strip() and not line.startswith("See http")]
    if override := getattr(error, "override", None):
        return f"Cannot read {override!r}. Write KEY=VALUE, with inner quotes around odd characters: KEY=\"'a b'\"."
    return " ".join(lines[:2])
