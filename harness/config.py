"""The typed, frozen settings. `conf/config.yaml` describes each key."""

from collections.abc import Mapping
from dataclasses import field, fields, is_dataclass, replace
from functools import cache
from operator import attrgetter
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, PlainSerializer, TypeAdapter, ValidationError
from pydantic.dataclasses import dataclass

from harness.credentials import public
from harness.errors import ConfigError, suggest

Settings = TypeVar("Settings")
STRICT = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True)


def _rising(gains: tuple[float, ...]) -> tuple[float, ...]:
    if len(gains) < 2 or list(gains) != sorted(gains):
        raise ValueError("a list of gains that never falls, from grade 0")
    return gains


def _lowest_and_highest(ends: tuple[float, ...]) -> tuple[float, ...]:
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise ValueError("the worst grade and the best, as in [1,5]")
    return ends


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError("the name of a text encoding, such as cp1252, latin-1 or utf-16") from None
    return name


def _only_kept(rules: tuple[str, ...]) -> tuple[str, ...]:
    if not rules or any(rule.startswith("-") for rule in rules):
        raise ValueError("a list of names or globs, with no - in front")
    return rules


Count = Annotated[int, Field(ge=1)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(gt=0, le=1)]
Chance = Annotated[float, Field(gt=0, lt=1)]
_one_or_many = BeforeValidator(lambda value: [value] if isinstance(value, str | int) else value)
Names = Annotated[tuple[str, ...], _one_or_many]
Gain = Literal["exponential", "linear"] | Annotated[tuple[Annotated[float, Field(ge=0)], ...], AfterValidator(_rising)]
Address = Annotated[str, PlainSerializer(public)]  # its credentials stay in memory
Ties = Literal["skip", "soft", "random"]
Weighting = Literal["query", "none"]
ScoreTies = Literal["expected", "worst", "best", "input", "docid"]
Empty = Literal["skip", "zero", "one"]
# Those that may name files.
INPUT_KEYS = ("data.path", "data.judgments", "data.clicks", "data.model_labels", "data.incumbent", "data.baselines")
# The training choices: a sweep's cells may differ in these keys and those below them, and in no others.
AXES = (
    "ranker", "objective", "ties", "unjudged", "pairs", "weighting", "gain", "debias",
    "data.features", "data.without", "data.candidates", "seed",
)  # fmt: skip


@dataclass(frozen=True, config=STRICT)
class Columns:
    query: str | None = None
    doc: str | None = None
    label: Names | None = None
    fold: str | None = None
    weight: str | None = None
    group: str | None = None
    time: str | None = None
    segment: str | None = None
    show: Names | None = None
    click: str | None = None
    position: str | None = None
    session: str | None = None
    impressions: str | None = None
    randomised: str | None = None
    propensity: str | None = None
    text: str | None = None
    date: str | None = None
    author: str | None = None
    model_label: Names | None = None
    score: str | None = None
    rank: str | None = None

    @property
    def stated(self) -> dict[str, tuple[str, ...]]:
        """The columns of each role that has a key. With `none`, it has no column."""
        given = {role: (names,) if isinstance(names, str) else names for role, names in vars(self).items() if names}
        return {role: () if names == ("none",) else names for role, names in given.items()}


@dataclass(frozen=True, config=STRICT)
class Depth:
    depth: Count | None = None


@dataclass(frozen=True, config=STRICT)
class Simulator:
    queries: Annotated[int, Field(ge=10, le=1_000_000)] = 400
    seed: Seed = 0
    sessions: Annotated[int, Field(ge=0, le=10_000)] = 0  # of each query, for a click log in place of judgments


@dataclass(frozen=True, config=STRICT)
class DataConfig:
    path: str | None = None
    layout: str | None = None  # it is replaced by its keys as soon as the settings are made
    encoding: Annotated[str, AfterValidator(_encoding)] = "utf-8"
    judgments: str | None = None
    clicks: str | None = None
    model_labels: Annotated[Names, BeforeValidator(lambda value: value or ())] = ()
    labels_by: Literal["people", "model"] | None = None
    model_authors: Names = ()
    columns: Columns = field(default_factory=Columns)
    incumbent: str | None = None
    baselines: Names = ()
    sparse_models: Names | None = None
    features: Names | None = None
    feature_sets: dict[str, Annotated[Names, AfterValidator(_only_kept)]] = field(default_factory=dict)
    without: Annotated[str | None, AfterValidator(lambda name: None if name == "none" else name)] = None
    categorical: Names = ()
    grades: dict[str, float | None] | None = None
    duplicates: Literal["mean", "median", "max", "min", "majority", "latest"] | None = None
    negative: Literal["auto", "unjudged", "junk"] = "auto"
    scale: Annotated[tuple[float, ...], AfterValidator(_lowest_and_highest)] | None = None
    only_positives: bool | None = None
    self_matches: Literal["keep", "drop"] = "keep"
    trusted: Names = ()
    pool: Depth = field(default_factory=Depth)
    candidates: Depth = field(default_factory=Depth)
    simulator: Simulator = field(default_factory=Simulator)

    @property
    def incumbent_column(self) -> str | None:
        """`data.incumbent` without the sign that says whether lower (`-`) or higher (`+`) is better."""
        return self.incumbent[1:] if self.incumbent and self.incumbent[0] in "+-" else self.incumbent

    def for_another_file(self) -> "DataConfig":
        """What was said of who made the data's labels says nothing of labels that come later."""
        columns = replace(self.columns, author=None, model_label=None)
        return replace(self, labels_by=None, model_authors=(), columns=columns)

    def feature_rules(self, ablated: bool = True) -> tuple[str, ...]:
        """`data.features` and `data.without` as names and globs, with each named set spelled out."""
        sets, rules = {"all": ("*",), **self.feature_sets}, list[str]()
        for rule in (*(self.features or ()), *([f"-{self.without}"] if self.without and ablated else ())):
            name = rule.removeprefix("-")
            rules += [rule.removesuffix(name) + member for member in sets.get(name, (name,))]
        return tuple(rules)


@dataclass(frozen=True, config=STRICT)
class SplitConfig:
    folds: Annotated[int, Field(ge=1, le=100)] | None = None
    seed: Seed = 0


@dataclass(frozen=True, config=STRICT)
class RankerConfig:
    name: str = "lightgbm"
    recipe: Literal["robust", "stock"] = "robust"
    rounds: Count | Literal["auto"] = "auto"
    learning_rate: Positive | Literal["auto"] = "auto"
    leaves: Annotated[int, Field(ge=2, le=131_072)] | Literal["auto"] = "auto"
    patience: Count | Literal["auto"] | None = "auto"
    monotone: dict[str, Literal["up", "down", "none"]] = field(default_factory=dict)
    params: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, config=STRICT)
class ObjectiveConfig:
    name: str = "blend"
    target: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, config=STRICT)
class UnjudgedConfig:
    name: Literal["auto", "negative", "exclude", "downweight", "impute", "cautious"] = "auto"
    weight: Share | None = None


@dataclass(frozen=True, config=STRICT)
class PairsConfig:
    name: str = "auto"
    k: Count | None = None
    partners: Count | None = None
    budget: Count | None = None
    unbiased: bool | None = None


@dataclass(frozen=True, config=STRICT)
class Conventions:
    """What a metric's name leaves unsaid."""

    gain: Gain = "exponential"
    ties: ScoreTies = "expected"
    empty: Empty = "skip"
    relevant: Positive | None = None  # the lowest relevant grade; None for any grade above 0
    map_divisor: Literal["relevant", "cutoff"] = "relevant"
    top_grade: Positive | None = None  # ERR's scale; None for the highest grade judged
    persistence: Chance = 0.8  # RBP's chance of reading on


PRESETS: dict[str | None, dict[str, Any]] = {
    None: {},
    "trec": {"gain": "linear", "ties": "docid", "empty": "zero", "persistence": 0.9},
    "lightgbm": {"ties": "input", "empty": "one", "map_divisor": "cutoff"},
    "xgboost": {"ties": "input", "empty": "one", "map_divisor": "cutoff"},
    "sklearn": {"gain": "linear", "empty": "zero"},
}


@dataclass(frozen=True, config=STRICT)
class EvalConfig:
    metric: str = "ndcg@10"
    metrics: Names = ("ndcg@5", "map", "mrr")
    preset: Literal["trec", "lightgbm", "xgboost", "sklearn"] | None = None
    gain: Gain | None = None
    ties: ScoreTies | None = None
    empty: Empty | None = None
    relevant: Positive | None = None
    map_divisor: Literal["relevant", "cutoff"] | None = None
    top_grade: Positive | None = None
    persistence: Chance | None = None
    min_effect: Positive = 0.01
    confidence: Annotated[float, Field(ge=0.5, le=0.999)] = 0.95

    @property
    def conventions(self) -> Conventions:
        """The preset's conventions, overruled by those that were set."""
        given = {key.name: getattr(self, key.name) for key in fields(Conventions)}
        return Conventions(**PRESETS[self.preset] | {k: v for k, v in given.items() if v is not None})


@dataclass(frozen=True, config=STRICT)
class JudgeConfig:
    budget: Count | None = None
    random_share: Share = 0.5
    contributors: Names = ()
    depth: Count | None = None


@dataclass(frozen=True, config=STRICT)
class TrackingConfig:
    uri: Address | None = field(default=None, repr=False)
    experiment: str = "ltr-harness"


@dataclass(frozen=True, config=STRICT)
class Config:
    name: Annotated[str, Field(pattern=r"^\w[\w .+@=()-]*$", max_length=100)] | None = None
    seed: Seed = 0
    data: DataConfig = field(default_factory=DataConfig)
    split: SplitConfig = field(default_factory=SplitConfig)
    ranker: RankerConfig = field(default_factory=RankerConfig)
    objective: ObjectiveConfig = field(default_factory=ObjectiveConfig)
    ties: Ties | Literal["auto"] = "auto"
    unjudged: UnjudgedConfig = field(default_factory=UnjudgedConfig)
    pairs: PairsConfig = field(default_factory=PairsConfig)
    weighting: Weighting | Literal["auto"] = "auto"
    gain: Gain = "exponential"
    debias: Literal["auto", "none", "ips"] = "auto"
    baseline: str | None = None
    eval: EvalConfig = field(default_factory=EvalConfig)
    judge: JudgeConfig = field(default_factory=JudgeConfig)
    fail_on: Names = ()
    tracking: TrackingConfig = field(default_factory=TrackingConfig)

    def shared(self) -> "Config":
        """What all cells of a sweep must agree on: everything but the training choices."""
        usual = Config()
        data = {key.removeprefix("data."): attrgetter(key)(usual) for key in AXES if key.startswith("data.")}
        return replace(self, data=replace(self.data, **data), **{k: getattr(usual, k) for k in AXES if "." not in k})


_adapter: Any = cache(TypeAdapter)


def parse(kind: type[Settings], values: Mapping[str, Any], prefix: str = "") -> Settings:
    """Typed settings from plain ones, or one message that names the key at fault."""
    try:
        parsed: Settings = _adapter(kind).validate_python(values)
    except ValidationError as failure:
        raise ConfigError(_explain(kind, failure, prefix)) from None
    return parsed


def plain(settings: Any) -> dict[str, Any]:
    """Settings, or any dataclass, as JSON values."""
    return dict(_adapter(type(settings)).dump_python(settings, mode="json"))


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat


def stated_keys(settings: Any, prefix: str) -> dict[str, Any]:
    """The keys that are not at their defaults."""
    keys, usual = dict[str, Any](), type(settings)()
    for name, value in vars(settings).items():
        if is_dataclass(value):
            keys |= stated_keys(value, f"{prefix}{name}.")
        elif value != getattr(usual, name):
            keys[prefix + name] = value
    return keys


NAMED_BY_USER = ("ranker.monotone.", "data.grades.", "data.feature_sets.")  # what follows is one name, dots and all


def amended(values: Mapping[str, Any], changes: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings with some dotted keys changed."""
    result = dict(values)
    for key, value in changes.items():
        first, _, rest = (key, "", "") if prefix in NAMED_BY_USER else key.partition(".")
        section = result[first] if isinstance(result.get(first), Mapping) else {}
        result[first] = amended(section, {rest: value}, f"{prefix}{first}.") if rest else value
    return result


def _explain(kind: Any, failure: ValidationError, prefix: str) -> str:
    first = failure.errors()[0]
    path: list[str] = []
    for part in map(str, first["loc"]):
        if not is_dataclass(kind):
            break
        known = {key.name: key.type for key in fields(kind)}
        path.append(part)
        if part not in known:
            return f"Unknown key {prefix}{'.'.join(path)}. {suggest(part, known)}"
        kind = known[part]
    key = prefix + ".".join(path)
    if first["type"] == "string_pattern_mismatch":
        return f"{key}={first['input']} must be fit to name a folder: use letters, digits, spaces and _.+-"
    wanted = [e["msg"] for e in failure.errors() if e["loc"][: len(path)] == first["loc"][: len(path)]]
    choices = dict.fromkeys(
        text.removeprefix("Input should be ").removeprefix("Value error, ").replace("tuple", "list") for text in wanted
    )
    return f"{key}={first['input']} is not valid. It should be {' or '.join(choices)}."
