"""The role of each column of a table. Only plain numbers, under a harmless name, become features unasked."""

from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.config import DataConfig
from harness.data.dataset import BASELINE, SHOWN, Schema
from harness.errors import ConfigError, DataError, some, suggest
from harness.io.cells import as_name, as_numbers, as_text, as_times, try_numbers
from harness.io.column_names import find, is_model_label, kind_by_name, require, simplify
from harness.io.reader import Batch
from harness.io.spool import blocks_of, spooled
from harness.io.text import where

# Usual names for each role. An earlier group wins; two names from one group are ambiguous.
SPELLINGS = {
    "query": ["qid queryid topicid searchid srchid", "query topic", "querytext keywords searchterm"],
    "doc": ["docno", "docid documentid doc document", "itemid productid passageid corpusid", "item sku pid"],
    "label": ["label grade relevance rel judgment judgement relevancelabel", "finalrating", "rating"],
    "fold": ["fold", "split"],
    "incumbent": ["incumbent"],
    "show": ["title doctitle producttitle itemtitle productname"],
    "text": [
        "querytext keywords searchterm",
        "query",
        "searchquery querystring userquery rawquery searchtext searchterms searchphrase keyword",
    ],
}
LOG_ROLES = ("click", "position", "session", "impressions", "randomised", "propensity")  # see click_log.py
JUDGES = "model labels"  # the role of a model judge's column
_DECORATED_NUMBER = "[-+($€£ ]*[0-9][0-9,.' \xa0\u202f]*[%€)-]?"


def could_be(name: str, roles: Iterable[str], config: DataConfig) -> bool:
    """Whether a column may play one of the roles."""
    for role in roles:
        given = getattr(config.columns, role, None)
        named = [given] if isinstance(given, str) else given or ()
        if simplify(name) in (list(map(simplify, named)) or " ".join(SPELLINGS.get(role, [])).split()):
            return True
    return False


def is_plain_feature(name: str, config: DataConfig) -> bool:
    """Whether a column of numbers under this name can only be a feature."""
    named = [
        config.incumbent_column,
        *(name.lstrip("+-") for name in config.baselines),
        *config.categorical,
        *config.model_labels,
    ]
    has_role = could_be(name, SPELLINGS, DataConfig()) or could_be(name, vars(config.columns), config)
    is_named = any(find(each, [name]) for each in named if each)
    return not (has_role or is_named or _kind_by_name(name) or is_model_label(name))


def assign_roles(
    frame: pd.DataFrame, config: DataConfig, source: object, wanted: Collection[str] = SPELLINGS
) -> dict[str, list[str]]:
    """The columns of each role: one each, except that there may be several raters' labels, and several to show."""
    names, roles = list(frame), dict[str, list[str]]()
    for role, given in (vars(config.columns) | {"incumbent": config.incumbent_column}).items():
        if given and role not in LOG_ROLES:
            key = "data.incumbent" if role == "incumbent" else f"data.columns.{role}"
            roles[role] = [require(name, names, key) for name in ([given] if isinstance(given, str) else given)]
    if config.baselines:
        roles["baseline"] = [require(name.lstrip("+-"), names, "data.baselines") for name in config.baselines]
    if "label" in wanted:
        _assign_judges(frame, config, roles)
    for role in (role for role in SPELLINGS if role in wanted):
        taken = {name for key, columns in roles.items() for name in columns if key not in ("group", "segment", "show")}
        for group in SPELLINGS[role]:
            found = [name for name in names if simplify(name) in group.split() and name not in taken]
            if len(found) > 1 and role not in roles and role not in ("text", "show"):
                raise DataError(f"{source}: {some(found)} could each be the {role}. Set data.columns.{role}.")
            if role == "show":  # a number, such as a score on the title, is a feature
                found = [name for name in found if _kind(frame[name]) == "text"]
            if found:
                roles.setdefault(role, found[:1])
    if "query" not in roles:
        raise DataError(f"{source} has no query column among {some(names, 10)}. Set data.columns.query.")
    return roles


def _assign_judges(frame: pd.DataFrame, config: DataConfig, roles: dict[str, list[str]]) -> None:
    """A column of model labels is never the label, even if it is named as that."""
    named = [column for name in config.model_labels if (column := find(name, list(frame)))]
    labels = roles.pop("label", [])
    has_label = (
        labels
        or config.judgments
        or config.clicks
        or any(could_be(name, ["label"], config) and frame[name].notna().any() for name in frame)
    )
    # Unasked, a name is enough only where it is ours, or where the table would otherwise have no label.
    found = [name for name in frame if is_model_label(name) and (name.startswith("model_label") or not has_label)]
    if judges := list(dict.fromkeys([*named, *filter(is_model_label, labels), *found])):
        roles[JUDGES] = judges
    if human := [name for name in labels if name not in judges]:
        roles["label"] = human


def role_values(frame: pd.DataFrame, origin: pd.DataFrame, roles: dict[str, list[str]]) -> pd.DataFrame:
    """The columns that have a role, under the role's name, beside each row's file and line."""
    rows = origin.copy()
    for role, (name, *_) in roles.items():
        if role in ("incumbent", "weight"):
            rows[role] = as_numbers(frame[name], origin, f"column {name!r}")
        elif role == "baseline":
            rows = rows.assign(**{BASELINE + n: as_numbers(frame[n], origin, f"column {n!r}") for n in roles[role]})
        elif role == "time":
            rows[role] = as_times(frame[name], origin, name)
        elif role == "show":
            rows = rows.assign(**{SHOWN + column: as_text(frame[column]) for column in roles[role]})
        elif role not in ("label", JUDGES):
            rows[role] = as_text(frame[name])
        if role in ("query", "doc", "fold", "weight", "time") and (empty := rows[role].isna()).any():
            raise DataError(f"{where(rows[empty].head(1))}: column {name!r} is empty. Fill it or drop the row.")
    if "weight" in rows and not rows["weight"].any():
        raise DataError(f"Every weight in column {roles['weight'][0]!r} is 0. Check data.columns.weight.")
    if "weight" in rows and (bad := (rows["weight"] < 0) | np.isinf(rows["weight"])).any():
        raise DataError(f"{where(rows[bad].head(1))}: a weight must be finite and at least 0.")
    return rows


def read_features(
    frame: pd.DataFrame,
    origin: pd.DataFrame,
    roles: dict[str, list[str]],
    config: DataConfig,
    streamed: Batch | None = None,
) -> tuple[Array, Schema]:
    """The feature matrix, and what each column was taken for."""
    described = {name: role for role, names in reversed(roles.items()) for name in names}
    categorical = {require(name, list(frame), "data.categorical") for name in config.categorical}
    patterns = config.features or ()
    asked = categorical | {find(name, list(frame)) for name in patterns if not name.startswith("-")}
    dropped = {name for name in frame for rule in patterns if rule[:1] == "-" and _matches(rule[1:], name)}
    columns, categories, on_request, left_out = {}, {}, [], {}
    for name in frame:
        if described.get(name) == "label":
            if name in asked:
                raise ConfigError(f"Column {name!r} is the label, so it cannot be a feature.")
            continue
        kind = described.get(name) or _kind(frame[name])
        if name not in described and kind in ("feature", "text", "empty") and (by_name := _kind_by_name(name)):
            if kind == "feature" and name not in asked:
                left_out[name] = by_name
            kind = by_name.partition(" ")[2]
        if (
            kind == "feature"
            and name in dropped
            and frame[name].dtype.kind != "f"
            and try_numbers(frame[name])[1].any()
        ):
            kind = "text"
        if kind != "feature" and name not in asked:
            described.setdefault(name, f"not used ({kind})")
            continue
        if name in categorical or (kind != "feature" and try_numbers(frame[name])[1].any()):
            codes, levels = pd.factorize(as_name(frame[name]), sort=True)
            columns[name], categories[name] = np.where(codes < 0, np.nan, codes), list(levels)
        elif frame[name].dtype in (np.float32, np.float64, np.int64):
            columns[name] = frame[name].to_numpy()
        else:
            cure = f"Write it without units or thousands separators, or drop the column: data.features=[-{name}]."
            columns[name] = as_numbers(frame[name], origin, f"column {name!r}", cure).to_numpy()
        if kind != "feature" and name not in categorical:
            on_request.append(name)
        use = "categorical feature" if name in categories else "feature"
        described[name] = f"{described[name]} and {use}" if name in described else use
    incumbent = roles["incumbent"][0] if "incumbent" in roles else None
    in_order = {name: described[name] for name in frame}
    schema = Schema(tuple(columns), categories, tuple(on_request), in_order, incumbent, left_out=left_out)
    if streamed and streamed.spooled and list(streamed.spooled) == list(columns):
        return streamed.matrix, schema
    return spooled(_stack(list(columns.values()), rows) for rows in blocks_of(len(frame), len(columns))), schema


def select_features(schema: Schema, patterns: Sequence[str] | None, key: str = "data.features") -> tuple[str, ...]:
    """The features that `data.features` chooses: names or globs to keep, and with `-` in front to drop."""
    usual = [name for name in schema.features if name not in schema.on_request]
    chosen = set() if any(not rule.startswith("-") for rule in patterns or ()) else set(usual)
    for rule in sorted(patterns or (), key=lambda rule: rule.startswith("-")):
        pattern = rule.removeprefix("-")
        exact = find(pattern, [*schema.features, *(schema.roles if rule.startswith("-") else ())])
        matched = {exact} if exact and "*" not in pattern else {n for n in usual if _matches(pattern, n)}
        if not matched:
            raise ConfigError(f"{key}: no column matches {pattern!r}. {suggest(pattern, usual)}")
        chosen = chosen - matched if rule.startswith("-") else chosen | matched
    return tuple(name for name in schema.features if name in chosen)


def _matches(pattern: str, name: str) -> bool:
    return fnmatchcase(name.casefold(), pattern.casefold()) or ("*" not in pattern and bool(find(pattern, [name])))


def _kind_by_name(name: str) -> str | None:
    could_be_id = simplify(name) in " ".join(SPELLINGS["query"] + SPELLINGS["doc"]).split()
    return "an id" if could_be_id else kind_by_name(name)


def _kind(cells: pd.Series) -> str:
    if cells.dtype.kind in "mM":
        return "date"
    if pd.api.types.is_numeric_dtype(cells):
        return "feature" if cells.iloc[:1000].notna().any() or cells.notna().any() else "empty"
    # Mostly numbers: a feature with a damaged cell, which must not be dropped in silence.
    filled = as_text(cells).dropna()
    sample = filled.iloc[:: len(filled) // 2000 + 1]
    numbers, bad = try_numbers(sample)
    is_date = sample.str.match(r"\d{1,4}[./-]\d{1,2}[./-]\d{2,4}\b")
    decorated = sample.str.fullmatch(_DECORATED_NUMBER)
    if len(sample) and is_date.mean() > 0.5:
        return "date"
    numeric = numbers.notna() | decorated
    return "feature" if numeric.sum() > (bad & ~decorated).sum() else "text" if len(sample) else "empty"


def _stack(columns: list[Array], rows: slice) -> Array:
    block = np.empty((rows.stop - rows.start, len(columns)), np.float32)
    with np.errstate(over="ignore"):
        for place, column in enumerate(columns):
            block[:, place] = column[rows]
    return block
