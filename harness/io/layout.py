"""The role of each column of a table. It is resolved here, once, for every table that is read."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import pandas as pd

from harness.config import DataConfig
from harness.errors import DataError, some
from harness.io.cells import as_numbers, as_text, as_times, try_numbers
from harness.io.column_names import find, is_model_label, kind_by_name, require, simplify
from harness.io.paths import is_model_file
from harness.io.reader import Batch, Source, Table
from harness.io.text import where

Roles: TypeAlias = Mapping[str, tuple[str, ...]]  # the columns of each role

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
    "score": ["score"],
    "rank": ["rank"],
}
LOG_SPELLINGS = {
    "click": ["click clicked isclick isclicked wasclicked clickbool clickflag", "clicks numclicks nclicks clickcount"],
    "position": ["position pos displayposition shownposition serpposition resultposition", "rank displayrank slot"],
    "impressions": ["impressions numimpressions nimpressions impressioncount imps shows"],
    "session": ["session sessionid", "searchid srchid requestid serpid"],
    "randomised": ["randomised randomized israndomised israndomized israndom randombool random shuffled isshuffled"],
    "propensity": ["propensity propensityscore examinationprobability"],
}
JUDGES = "model labels"  # the role of a model judge's column
_IDS = ("query", "doc")
_OF_CANDIDATES = (*_IDS, "label", "fold", "incumbent", "show", "text")
_WORDS = (*_IDS, "fold", "group", "segment", "text")  # the roles whose cells are text
_SAMPLED_ROWS = 2000
_WITHIN_A_QUERY = 0.25  # of the variance of a column of times
_KEYS = {"incumbent": "data.incumbent", "baseline": "data.baselines"}
_DECORATED_NUMBER = "[-+($€£ ]*[0-9][0-9,.' \xa0\u202f]*[%€)-]?"


@dataclass(frozen=True)
class Purpose:
    """What a table is read for, and so what is known of its columns before it is opened."""

    config: DataConfig
    guessed: Collection[str]  # the roles that a usual name is enough for
    stated: Roles  # by the user's keys
    optional: Collection[str]  # the stated roles whose keys may be about another table
    has_labels_elsewhere: bool = False
    features: Sequence[str] = ()  # columns that were asked for as features, and so are no part of a log

    @classmethod
    def candidates(cls, config: DataConfig, has_judgments: bool = False, has_log: bool = False) -> Self:
        """With judgments or a log in a file of their own, the keys for their columns are about that file."""
        scores = {"incumbent": [config.incumbent] if config.incumbent else [], "baseline": config.baselines}
        stated = _stated(config)
        for role, sources in scores.items():
            stated[role] = tuple(source.lstrip("+-") for source in sources if not is_model_file(source))
        labels_elsewhere = bool(config.judgments or config.clicks)
        purpose = cls(config, _OF_CANDIDATES, stated, (), labels_elsewhere, config.features or ())
        if has_log:
            is_logged_order = config.incumbent_column in (config.columns.position, "position")
            purpose = purpose.without(*LOG_SPELLINGS, *["incumbent"] * is_logged_order)
        return purpose.without(*["label"] * (has_judgments or (has_log and _names_clicks(stated))))

    @classmethod
    def judgments(cls, config: DataConfig) -> Self:
        """Grades, a click log, or both."""
        optional = (*_IDS, "time", "group", "segment", "show")
        return cls(config, (*_IDS, "label", "show", "text", "score"), _stated(config), optional).without(
            "fold", "weight"
        )

    @classmethod
    def ids(cls, config: DataConfig, *more: str) -> Self:
        """Pairs of a query and a document, with a score, a rank or model labels if `more` names those roles."""
        return cls(config, (*_IDS, *more), {role: _stated(config).get(role, ()) for role in _IDS}, _IDS)

    def without(self, *roles: str) -> Self:
        return replace(self, stated={role: names for role, names in self.stated.items() if names and role not in roles})

    def table(self, source: Source) -> Table:
        return Table(source, self._could_be_query, self._is_text)

    def is_plain_feature(self, name: str) -> bool:
        """Whether a column of numbers under this name can only be a feature."""
        named = [*(each for names in self.stated.values() for each in names), *self.config.categorical]
        is_named = any(find(each, [name]) for each in (*named, *self.config.model_labels))
        return not (is_named or _is_spelled(name, _OF_CANDIDATES) or other_kind(name) or is_model_label(name))

    def could_be(self, name: str, role: str) -> bool:
        stated = self.stated.get(role)
        return simplify(name) in map(simplify, stated) if stated else _is_spelled(name, [role])

    def _could_be_query(self, name: str) -> bool:
        return self.could_be(name, "query") or _is_spelled(name, ["query"])

    def _is_text(self, name: str) -> bool:
        is_words = any(self.could_be(name, role) for role in (*_WORDS, "show")) or _is_spelled(name, _IDS)
        return is_words or bool(find(name, self.config.categorical))


@dataclass(frozen=True)
class Layout:
    """A role has one column, except that there may be several raters, judges, baselines and columns to show."""

    roles: Roles

    @classmethod
    def of(cls, batch: Batch, purpose: Purpose) -> Self:
        frame, source = batch.frame, batch.origin["file"].iloc[0]
        roles = _found(list(frame), purpose)
        if "label" in purpose.guessed:
            _set_judges_apart(frame, purpose, roles)
        for role in (role for role in SPELLINGS if role in purpose.guessed and role not in roles):
            taken = {name for key, names in roles.items() for name in names if key not in ("group", "segment", "show")}
            free = [name for name in frame if name not in taken]
            if role == "show":  # a number, such as a score on the title, is a feature
                free = [name for name in free if _is_spelled(name, [role]) and kind_of(frame[name]) == "text"]
            if len(found := _likeliest(SPELLINGS[role], free)) > 1 and role not in ("text", "show", "score", "rank"):
                raise DataError(f"{source}: {some(found)} could each be the {role}. Set data.columns.{role}.")
            roles |= {role: (found[0],)} if found else {}
        if "query" not in roles:
            raise DataError(f"{source} has no query column among {some(frame, 10)}. Set data.columns.query.")
        if "label" in purpose.guessed and "time" not in roles and (date := _date_of_each_query(batch, roles)):
            roles["date"] = (date,)
        if JUDGES in purpose.guessed:
            roles[JUDGES] = _columns_of_a_judge(frame, roles)
        return cls(roles)

    @classmethod
    def of_log(cls, first: Batch, purpose: Purpose) -> Self | None:
        """From a table's first rows. None if it is no log: judged rows may merely note a position and a click."""
        names, source = list(first.frame), first.origin["file"].iloc[0]
        if not (log := log_columns(names, purpose)):
            return None
        if "session" in log and not any(purpose.could_be(name, "query") for name in names if name != log["session"]):
            del log["session"]  # each search is a query of its own
        own = {"label": log["click"], "incumbent": log["position"]}
        rest = purpose.without(*(role for role in own if find(purpose.stated.get(role, ("",))[0], [own[role]])))
        layout = cls.of(first._replace(frame=first.frame.drop(columns=list(log.values()))), rest)
        is_named = purpose.stated.get("click") or purpose.stated.get("position") or "impressions" in log
        repeats = layout.one("doc") and first.frame.duplicated(layout.keys).any()
        if (layout.many("label") or (purpose.has_labels_elsewhere and purpose.config.judgments)) and not (
            is_named or repeats
        ):
            return None
        for role in ("click", "position"):
            if not purpose.stated.get(role) and len(rivals := _usual_in_a_log(role, names, purpose)) > 1:
                raise DataError(f"{source}: {some(rivals)} could each be the {role}. Set data.columns.{role}.")
        return cls({**layout.roles, **{role: (name,) for role, name in log.items()}})

    def one(self, role: str) -> str | None:
        return next(iter(self.many(role)), None)

    def many(self, role: str) -> tuple[str, ...]:
        return self.roles.get(role, ())

    @property
    def keys(self) -> list[str]:
        """The columns that tell one candidate from another."""
        return [name for role in (*_IDS, "fold") for name in self.many(role)]

    @property
    def by_column(self) -> dict[str, str]:
        """Of a column with two roles, the one that was stated."""
        return {name: role for role, names in reversed(list(self.roles.items())) for name in names}

    def rows(self, batch: Batch) -> pd.DataFrame:
        """The ids and whatever else describes a row, under their roles' names, beside its file and line."""
        rows = batch.origin.copy()
        for role, name in (
            (role, self.one(role)) for role in self.roles if role in (*_WORDS, "weight", "time", "date")
        ):
            cells = batch.frame[name]
            if role == "weight":
                rows[role] = self.numbers(batch, str(name))
            else:
                rows[role] = as_times(cells, batch.origin, str(name)) if role in ("time", "date") else as_text(cells)
            if role not in ("group", "segment", "text", "date") and (empty := rows[role].isna()).any():
                raise DataError(f"{where(rows[empty].head(1))}: column {name!r} is empty. Fill it or drop the row.")
        if "weight" in rows and not rows["weight"].any():
            raise DataError(f"Every weight in column {self.one('weight')!r} is 0. Check data.columns.weight.")
        if "weight" in rows and (bad := ~rows["weight"].between(0, float("inf"), "left")).any():
            raise DataError(f"{where(rows[bad].head(1))}: a weight must be finite and at least 0.")
        return rows

    @staticmethod
    def numbers(batch: Batch, name: str) -> pd.Series:
        return as_numbers(batch.frame[name], batch.origin, f"column {name!r}")


def read_pairs(source: Source, config: DataConfig, *more: str) -> tuple[Batch, Layout]:
    """A whole table of which only the ids, and perhaps `more` roles, matter."""
    purpose = Purpose.ids(config, *more)
    batch = purpose.table(source).whole()
    return batch, Layout.of(batch, purpose)


def log_columns(names: Sequence[str], purpose: Purpose) -> dict[str, str]:
    """The columns of a log by role; none if the table has no clicks, or no positions to go with them."""
    given = {role: purpose.stated[role][0] for role in LOG_SPELLINGS if purpose.stated.get(role)}
    if _names_clicks(purpose.stated):
        given.setdefault("click", purpose.stated["label"][0])  # clicks are not judgments, whatever key they come under
    columns = {role: column for role, name in given.items() if (column := find(name, names))}
    unstated = (role for role in LOG_SPELLINGS if role not in given)
    columns |= {role: found[0] for role in unstated if (found := _usual_in_a_log(role, names, purpose))}
    if not {"click", "position"} <= set(columns):
        if "click" in columns and purpose.stated.get("click"):
            raise DataError("Clicks need the position that each result was shown at. Set data.columns.position.")
        return {}
    for role, name in given.items():
        require(name, names, f"data.columns.{role}")
    return columns


def other_kind(name: str) -> str | None:
    """What the name says that a column without a role is, if that is something other than a feature."""
    return "an id" if _is_spelled(name, _IDS) else kind_by_name(name)


def kind_of(cells: pd.Series) -> str:
    """`feature`, `text`, `date` or `empty`, going by the values."""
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


def _stated(config: DataConfig) -> dict[str, tuple[str, ...]]:
    given = vars(config.columns).items()
    return {role: (names,) if isinstance(names, str) else names for role, names in given if names}


def _found(names: list[str], purpose: Purpose) -> dict[str, tuple[str, ...]]:
    """The stated roles, with each column's name as the table spells it."""
    roles = {}
    for role, stated in purpose.stated.items():
        wanted = [name for name in stated if role not in purpose.optional or find(name, names)]
        if wanted and role not in LOG_SPELLINGS:
            roles[role] = tuple(require(name, names, _KEYS.get(role, f"data.columns.{role}")) for name in wanted)
    return roles


def _is_spelled(name: str, roles: Iterable[str]) -> bool:
    return any(_likeliest(SPELLINGS.get(role, []), [name]) for role in roles)


def _likeliest(groups: list[str], names: Iterable[str]) -> list[str]:
    found = ([name for name in names if simplify(name) in group.split()] for group in groups)
    return next(filter(None, found), [])


def _names_clicks(stated: Roles) -> bool:
    return len(labels := stated.get("label", ())) == 1 and bool(_likeliest(LOG_SPELLINGS["click"], labels))


def _usual_in_a_log(role: str, names: Sequence[str], purpose: Purpose) -> list[str]:
    claimed = (*purpose.stated.get("query", ()), *purpose.stated.get("group", ()), *purpose.features)
    taken = {find(name, names) for name in claimed}
    return _likeliest(LOG_SPELLINGS[role], [name for name in names if name not in taken])


def _set_judges_apart(frame: pd.DataFrame, purpose: Purpose, roles: dict[str, tuple[str, ...]]) -> None:
    """A column of model labels is never the label, even if it is named as that."""
    named = [column for name in purpose.config.model_labels if (column := find(name, list(frame)))]
    labels = roles.pop("label", ())
    has_label = (
        labels
        or purpose.has_labels_elsewhere
        or any(_is_spelled(name, ["label"]) and frame[name].notna().any() for name in frame)
    )
    # Unasked, a name is enough only where it is ours, or where the table would otherwise have no label.
    found = [name for name in frame if is_model_label(name) and (name.startswith("model_label") or not has_label)]
    if judges := tuple(dict.fromkeys([*named, *filter(is_model_label, labels), *found])):
        roles[JUDGES] = judges
    if human := tuple(name for name in labels if name not in judges):
        roles["label"] = human


def _date_of_each_query(batch: Batch, roles: Roles) -> str | None:
    """A column of times that hardly vary within a query. Those that do are the documents' own."""
    frame, taken = batch.frame, {name for names in roles.values() for name in names}
    for name in (name for name in frame if name not in taken and name not in batch.spooled):
        if kind_by_name(name) == "a date" or kind_of(frame[name].head(_SAMPLED_ROWS)) == "date":
            with suppress(DataError):  # it was not asked for, so it cannot be at fault
                times = as_times(frame[name], batch.origin, name)
                within = times - times.groupby(frame[roles["query"][0]]).transform("mean")
                if within.var() < _WITHIN_A_QUERY * times.var():
                    return str(name)
    return None


def _columns_of_a_judge(frame: pd.DataFrame, roles: Roles) -> tuple[str, ...]:
    """In a table that is known to hold model labels."""
    rest = [name for name in frame if (name,) not in roles.values() and frame[name].notna().any()]
    readings = (
        [name for name in rest if is_model_label(name)],
        [name for name in rest if kind_by_name(name) == "a label"],
        _likeliest(SPELLINGS["score"], rest),
        rest if len(rest) == 1 else [],
    )
    return tuple(next(filter(None, readings), ()))
