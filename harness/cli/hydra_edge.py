"""Where Hydra is met: arguments go in, and typed settings come out. No `DictConfig` goes further."""

import json
import os
import re
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager, redirect_stdout
from dataclasses import dataclass
from difflib import get_close_matches
from io import StringIO
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import hydra
from hydra import compose, initialize_config_dir
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString, ValueType
from hydra.errors import HydraException, MissingConfigException
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf, read_write
from omegaconf.errors import OmegaConfBaseException

from harness.config import NAMED_BY_USER, Config, amended, flatten, parse, stated_keys
from harness.credentials import escaped, hide, public, public_argument
from harness.errors import ConfigError, HarnessError, suggest
from harness.files import CONF, write_text
from harness.study.runs import Batch, Invocation, Observer, run_batch
from harness.training.executors import Inline, choose_executor
from harness.training.keys import MAPPINGS, READING, objective_config, with_layout

# Values that are text as typed. Hydra would read 2024_01 as a number, and refuse `(`, `=` or non-ASCII.
_TEXT_KEY = re.compile(
    r"\+{0,2}(name|baseline|eval\.metric|tracking\.\w+|data\.(path|layout|judgments|clicks|model_labels|incumbent|columns\.\w+)|hydra\.launcher\.address)"
)
# Values whose items are the names of columns, such as Vespa's `closeness(field,embedding)`.
_NAMES_KEY = re.compile(
    r"\+{0,2}data\.(features|without|baselines|sparse_models|categorical|trusted|model_labels|feature_sets\..+|columns\.\w+)"
)
_BRACKETS = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_ITEM = re.compile(rf"""\s*(?:'[^']*'|"[^"]*")|(?:\\.|{_BRACKETS}|[^,\[\]])+""")
_HYDRAS_OWN = re.compile(
    r"""['"].*|.*(\$\{|\\).*|(glob|range|sort|shuffle|tag|str)\(.*\)|[\w\s.*?/:+%@|$-]*""", re.ASCII
)
_SPELLED_OUT = re.compile(r"_u([0-9a-f]{2,5})_u")

OnBatch = Callable[[Batch], list[float]]

COMPLETION_FLAGS = ("-sc", "--shell-completion")
# Bash replaces only what follows the last `=`. For any other use of python, it falls back on file names.
_BASH_SCRIPT = """_ltr_harness() {
    local line=${COMP_LINE:0:COMP_POINT} word
    COMPREPLY=()
    [[ $line == *" -m harness "* ]] || return 0
    for word in $(COMP_LINE=$line "$1" -m harness -sc query=bash 2>/dev/null); do
        [[ $COMP_WORDBREAKS == *=* && ${line##* } == *=* ]] && word=${word#*=}
        [[ $word == *[=./] ]] && compopt -o nospace 2>/dev/null
        COMPREPLY+=("$word")
    done
}
complete -o default -F _ltr_harness python python3"""


def as_typed(argument: str) -> str:
    """The override in Hydra's grammar, which has no room for the brackets, commas and accents of names and paths."""
    key, equals, value = argument.partition("=")
    if section := next((each for each in NAMED_BY_USER if key.lstrip("+~").startswith(each)), None):
        before, _, name = key.partition(section)  # a key cannot be quoted, so `_as_named` undoes this
        key = before + section + re.sub(r"(?a)[^\w-]|^(?!\d+$)[\d-]", lambda odd: f"_u{ord(odd[0]):x}_u", name)
        argument = key + equals + value
    is_list = key.endswith((".label", ".show", ".model_labels")) and value.startswith("[")
    if _NAMES_KEY.fullmatch(key) and (is_list or not _TEXT_KEY.fullmatch(key)):
        return key + equals + _ITEM.sub(_quoted, value)
    if key.lstrip("+") == "eval.metrics" and "(" in value and not re.search(r"(^|[\[,])\s*['\"]", value):
        names = re.findall(r"(?:[^,()\[\]]|\([^)]*\))+", value.replace("'", ""))
        return f"{key}=[{','.join(repr(name.strip()) for name in names)}]"
    if key == "eval.metric" and "(" not in value:
        return argument
    if not _TEXT_KEY.fullmatch(key) or value in ("", "null") or re.fullmatch(r"'.*'|\".*\"", value):
        return argument
    if "," in re.sub(_BRACKETS, "", value) and key.lstrip("+") in (
        "data.incumbent",
        "data.columns.label",
        "data.columns.show",
        "data.model_labels",
    ):
        return argument  # a sweep, to be refused as one
    value = escaped(value) if key.endswith((".uri", ".address")) else value
    return f"{key}={QuotedString(value.replace('${', chr(92) + '${'), Quote.single).with_quotes()}"


def _quoted(item: re.Match[str]) -> str:
    name = item[0].strip()
    if choices := re.fullmatch(r"choice\((.*)\)", name):
        return f"choice({_ITEM.sub(_quoted, choices[1])})"
    return name if _HYDRAS_OWN.fullmatch(name) else str(QuotedString(name, Quote.single).with_quotes())


def _as_named(text: str) -> str:
    return _SPELLED_OUT.sub(lambda code: chr(int(code[1], 16)), text)


def _with_keys_as_named(values: Any) -> Any:
    if not isinstance(values, dict):
        return values
    return {_as_named(key) if isinstance(key, str) else key: _with_keys_as_named(own) for key, own in values.items()}


def to_config(composed: DictConfig, overrides: Sequence[str], kept: Sequence[str] = ("data",)) -> Config:
    """A key in `data.layout` gives way to one that was typed, or that another file moved from its default."""
    keys = [str(key) for key in composed if key != "hydra"]
    values: Any = OmegaConf.to_container(OmegaConf.masked_copy(composed, keys), resolve=True, throw_on_missing=True)
    config = parse(Config, values := _with_keys_as_named(values) | {"objective": objective_config(values["objective"])})
    if not config.data.layout:
        return config
    own = {*stated_keys(config.data, "data."), *(override.partition("=")[0].lstrip("+") for override in overrides)}
    layout = with_layout({"data.layout": config.data.layout}, kept)
    return parse(
        Config, amended(values, {key: value for key, value in layout.items() if key not in own} | {"data.layout": None})
    )


def compose_config(overrides: Sequence[str], kept: Sequence[str] = ("data",)) -> Config:
    with plain_errors(), initialize_config_dir(str(CONF), version_base="1.3"):
        return to_config(compose("config", [as_typed(override) for override in overrides]), overrides, kept)


def amend(values: dict[str, Any], overrides: Sequence[str]) -> Config:
    """Stored settings with some keys changed."""
    keys = {}
    with plain_errors():
        for override in OverridesParser.create().parse_overrides([as_typed(override) for override in overrides]):
            if override.is_sweep_override():
                raise ConfigError(f"{override.input_line}: this command takes one value. Write a list as [a,b].")
            keys[_as_named(override.key_or_group)] = override.value()
    return parse(Config, amended(values, with_layout(keys, READING)))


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
    message = _as_named(str(error))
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


@dataclass
class HydraTask:
    """Hydra's task. Our launcher calls `run_all`; any other launcher calls it with one cell at a time."""

    invocation: Invocation | None
    on_batch: OnBatch | None

    def __call__(self, composed: DictConfig) -> float:
        assert self.invocation is not None
        label = " ".join(override for override in HydraConfig.get().overrides.task if not override.startswith("name="))
        _check_direction(HydraConfig.get().sweeper)
        with chdir(HydraConfig.get().runtime.cwd):  # `hydra.job.chdir` must move neither the data nor the study
            batch = Batch(
                [to_config(composed, HydraConfig.get().overrides.task)], [_as_named(label)], Inline(), is_whole=False
            )
            return run_batch(self.invocation, batch, Observer())[0]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"on_batch": None}

    def run_all(
        self,
        composed: Sequence[DictConfig],
        overrides: Sequence[Sequence[str]],
        executor: str,
        settings: dict[str, Any],
        sweeper: DictConfig,
    ) -> list[float]:
        assert self.on_batch is not None
        common = set.intersection(*map(set, overrides))
        labels = [_as_named(" ".join(each for each in job if each not in common)) for job in overrides]
        _check_direction(sweeper)
        configs, is_whole = list(map(to_config, composed, overrides)), sweeper.get("max_batch_size", 0) is None
        return self.on_batch(Batch(configs, labels, choose_executor(executor, settings), is_whole=is_whole))


def _check_direction(sweeper: DictConfig) -> None:
    """Optuna minimises by default, and would then search for the worst ranker."""
    if "minimize" in str(sweeper.get("direction")):
        raise ConfigError("A tuner must maximise the validation metric. Add hydra.sweeper.direction=maximize.")


def run_hydra(task: HydraTask, arguments: Sequence[str]) -> None:
    """A single run is a sweep of one cell, so `-m` is always on."""
    own_arguments, full_error = sys.argv, os.environ.get("HYDRA_FULL_ERROR", "0")
    mode = [] if asks_hydra(arguments) or {"-m", "--multirun"} & set(arguments) else ["-m"]
    flags, overrides = split_flags(arguments)
    sys.argv, os.environ["HYDRA_FULL_ERROR"] = [sys.argv[0], *mode, *map(as_typed, overrides), *flags], "1"
    try:
        with plain_errors(), TemporaryDirectory() as scratch:
            if task.on_batch and not task.invocation:  # `check` stores nothing, and may have no right to
                sys.argv.insert(1 + len(mode), f"hydra.sweep.dir={QuotedString(scratch, Quote.single).with_quotes()}")
            hydra.main(str(CONF), "config", version_base="1.3")(task)()
    finally:
        sys.argv, os.environ["HYDRA_FULL_ERROR"] = own_arguments, full_error


def asks_hydra(arguments: Sequence[str]) -> bool:
    """Whether Hydra is to print something, and run nothing."""
    return any(argument.partition("=")[0] in ("--cfg", "-c", "--info", "-i", "-sc") for argument in arguments)


def printed_by_hydra(arguments: Sequence[str]) -> str:
    """What `--cfg` or `--info` prints for the first cell, credentials and all."""
    flags, overrides = split_flags(arguments)
    with redirect_stdout(StringIO()) as text, plain_errors():
        flags = [flag for flag in flags if flag not in ("-m", "--multirun")]
        run_hydra(HydraTask(None, None), [*_first_cell(overrides), *flags])
    return re.sub(rf"\w*{_SPELLED_OUT.pattern}\w*(?=:)", lambda key: json.dumps(_as_named(key[0])), text.getvalue())


def preview(arguments: Sequence[str]) -> Config:
    """A sweep's `name` and `tracking`, wherever they are set. They are needed before Hydra hands out any cell."""
    flags, overrides = split_flags(arguments)
    search = ArgumentParser(add_help=False)
    for flag in ("dir", "name", "path"):
        search.add_argument(f"--config-{flag}", f"-c{flag[0]}", dest=flag)
    places = [f"--config-{flag}={value}" for flag, value in vars(search.parse_known_args(flags)[0]).items() if value]
    with plain_errors():
        composed = OmegaConf.create(printed_by_hydra([*overrides, *places, "--cfg", "job"]))
        tracking = OmegaConf.to_container(composed.tracking, resolve=True)
        return parse(Config, {"name": composed.name, "tracking": tracking})


def _first_cell(overrides: Sequence[str]) -> Iterator[str]:
    parser = OverridesParser.create()
    for typed in overrides:
        (override,) = parser.parse_overrides([as_typed(typed)])
        if not override.is_sweep_override():
            yield typed
        elif override.is_discrete_sweep() and override.value_type != ValueType.GLOB_CHOICE_SWEEP:
            yield from (
                f"{override.get_key_element()}={value}" for value in islice(override.sweep_string_iterator(), 1)
            )


def split_flags(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Hydra's own flags with their values, and the overrides; it wants the overrides in one run."""
    is_override = [
        ("=" in argument and not argument.startswith("-")) or argument.startswith("~") for argument in arguments
    ]
    flags = [argument for argument, override in zip(arguments, is_override, strict=True) if not override]
    for before, flag in zip(["", *flags], flags, strict=False):
        is_stray = not flag.startswith("-") and (not before.startswith("-") or before in ("-m", "--multirun"))
        if is_stray or hide(flag) != flag:  # Hydra would echo the credentials
            raise ConfigError(f"{flag!r} is neither a command nor KEY=VALUE. See python -m harness --help.")
    return flags, [argument for argument, override in zip(arguments, is_override, strict=True) if override]


def complete(arguments: Sequence[str]) -> str:
    """Tab completion in bash. Hydra finds the words, but its own script serves only `python FILE`."""
    if "install=bash" in arguments:
        return _BASH_SCRIPT
    if "query=bash" not in arguments:
        raise ConfigError('Completion is for bash. Turn it on with: eval "$(python -m harness -sc install=bash)"')
    word = os.environ.get("COMP_LINE", "").rpartition(" ")[2]
    if word.startswith("-"):
        return ""
    os.environ["COMP_LINE"] = f"harness {word}"  # where Hydra looks
    return printed_by_hydra(["-sc", "query=bash"]).strip()


class HideCredentials(Callback):
    """Keeps credentials out of the files that Hydra writes, under any sweeper and launcher."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        """The sweeper saves this configuration unresolved, so a reference to memory stands in for each secret."""
        kept: list[str] = []
        OmegaConf.register_new_resolver("hidden", kept.__getitem__, replace=True)
        with read_write(config.hydra):
            for overrides in config.hydra.overrides.values():  # cells are composed from these, and log nothing
                for place, override in enumerate(_unresolved(overrides)):
                    if (cleaned := public_argument(override)) != override:
                        overrides[place] = cleaned
                        config.hydra.job.override_dirname = ""  # it repeats the overrides; each job makes its own
            _set_aside(config, kept)

    def on_job_start(self, config: DictConfig, **kwargs: Any) -> None:
        """With `hydra.output_subdir`, Hydra's own launchers save a job's configuration before any callback runs."""
        if config.hydra.output_subdir is not None:
            for path in Path(config.hydra.runtime.output_dir, config.hydra.output_subdir).glob("*.yaml"):
                write_text(path, hide(path.read_text(encoding="utf-8")))


def _set_aside(node: DictConfig, kept: list[str]) -> None:
    for key, value in _unresolved(node).items():
        if isinstance(value, dict):
            _set_aside(node[key], kept)
        elif isinstance(value, str) and value != (public if key in ("uri", "address") else hide)(value):
            kept.append(node[key])
            node[key] = f"${{hidden:{len(kept) - 1}}}"


def _unresolved(node: Any) -> Any:
    return OmegaConf.to_container(node)
