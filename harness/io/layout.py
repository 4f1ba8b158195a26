"""The role of each column of a table. It is resolved here, once, for every table that is read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd

from harness.errors import DataError, some
from harness.io.cells import as_numbers, as_text, as_times
from harness.io.column_names import LOG_SPELLINGS, find, is_model_label, likeliest, require
from harness.io.guesses import Guesses
from harness.io.purposes import IDS, WORDS, Purpose, Roles
from harness.io.questions import understand
from harness.io.reader import Batch, Source
from harness.io.text import where

_SPOKEN = {"model_label": "model labels"}
_KEYS = {"incumbent": "data.incumbent", "baseline": "data.baselines"}


@dataclass(frozen=True)
class Layout:
    """A role has one column, except that there may be several raters, judges, baselines and columns to show."""

    roles: Roles

    @classmethod
    def of(cls, batch: Batch, purpose: Purpose) -> Self:
        """The stated roles, and then those that may be guessed. It has the roles of a log only if it is one."""
        frame, log = batch.frame, log_columns(list(batch.frame), purpose)
        if log:  # a key that names the clicks as the label, or the position as the incumbent, says only that
            purpose = purpose.lacking("label") if _names(purpose, "label", log["click"]) else purpose
            purpose = purpose.without("incumbent") if _names(purpose, "incumbent", log["position"]) else purpose
        roles = _stated_roles(list(frame), purpose)
        guess = Guesses(batch, purpose, roles)

        def is_unstated(role: str) -> bool:
            is_about_another_table = role in purpose.optional and purpose.stated.get(role)
            return (
                role in purpose.guessed
                and role not in roles
                and bool(role not in purpose.stated or is_about_another_table)
            )

        if (found := log.get("session")) and any(purpose.could_be(n, "query") for n in frame if n not in found):
            roles["session"] = (found[0],)  # beside the query's own column, a search's id is a session's
        for role in filter(is_unstated, ("query", "doc", "fold", "incumbent", "show", "text", "score", "rank")):
            guess.by_name(role)
        if "query" not in roles:
            source = batch.origin["file"].iloc[0]
            raise DataError(f"{source} has no query column among {some(frame, 10)}. Set data.columns.query.")
        keys = [name for role in (*IDS, "fold") for name in roles.get(role, ())]
        is_plain_log = bool(log) and (
            "impressions" in log
            or bool(purpose.stated.get("click") or purpose.stated.get("position"))
            or ("doc" in roles and frame.duplicated(keys).any())
        )
        if "label" in purpose.guessed:
            _set_judges_apart(frame, purpose, roles)
        if is_unstated("label"):
            guess.label(log["click"][0] if log else purpose.config.clicks if purpose.has_log else None, is_plain_log)
        is_log = is_plain_log or (bool(log) and not ("label" in roles or purpose.has_judgments))
        if not is_log and roles.pop("session", ()) and "query" not in purpose.stated:
            del roles["query"]
            guess.by_name("query")
        for role, found in log.items() if is_log else ():
            if role in purpose.stated or (role == "click" and len(found) == 1):
                roles[role] = (found[0],)
            elif found != list(roles["query"]):  # each search may be a query of its own
                guess.of_a_log(role, found)
        if "model_label" in purpose.guessed and "model_label" not in roles:
            guess.model_labels()
        if "label" in roles or ("model_label" in roles and "author" in purpose.guessed):
            config = purpose.config
            guess.author(is_known="label" not in roles or bool(config.labels_by or config.model_authors))
        if "label" in roles and purpose.has_features:
            guess.second_opinions()
        if is_unstated("doc") and "label" in purpose.guessed:
            guess.doc(is_log)
        if is_unstated("date") and "time" not in roles:
            guess.date()
        return cls(roles)

    def publish(self, roles: Sequence[str]) -> None:
        """As what was understood, for a file that states it."""
        for role in (role for role in roles if self.many(role)):
            understand(f"data.columns.{role}", self.one(role) if len(self.many(role)) == 1 else self.many(role))

    def one(self, role: str) -> str | None:
        return next(iter(self.many(role)), None)

    def many(self, role: str) -> tuple[str, ...]:
        return self.roles.get(role, ())

    @property
    def keys(self) -> list[str]:
        """The columns that tell one candidate from another."""
        return [name for role in (*IDS, "fold") for name in self.many(role)]

    @property
    def by_column(self) -> dict[str, str]:
        """Of a column with two roles, the one that was stated."""
        return {name: _SPOKEN.get(role, role) for role, names in reversed(list(self.roles.items())) for name in names}

    def rows(self, batch: Batch) -> pd.DataFrame:
        """The ids and whatever else describes a row, under their roles' names, beside its file and line."""
        rows = batch.origin.copy()
        for role, name in ((role, self.one(role)) for role in self.roles if role in (*WORDS, "weight", "time", "date")):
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


def read_pairs(source: Source, purpose: Purpose) -> tuple[Batch, Layout]:
    batch = purpose.table(source).whole()
    return batch, Layout.of(batch, purpose)


def log_columns(names: Sequence[str], purpose: Purpose) -> dict[str, list[str]]:
    """The columns that could have each role of a log; none if the table has no clicks, or no positions for them."""
    if "label" not in purpose.guessed:
        return {}
    stated = {role: purpose.stated[role] for role in LOG_SPELLINGS if role in purpose.stated}
    stated |= {"click": purpose.stated["label"]} if purpose.names_clicks else {}
    claimed = (*purpose.stated.get("query", ()), *purpose.stated.get("group", ()), *purpose.features)
    free = [name for name in names if name not in {find(each, names) for each in claimed}]
    found = {
        role: [column for name in stated[role] if (column := find(name, names))]
        if role in stated
        else likeliest(role, free)
        for role in LOG_SPELLINGS
    }
    if not (found["click"] and found["position"]):
        if found["click"] and purpose.stated.get("click"):
            raise DataError("Clicks need the position that each result was shown at. Set data.columns.position.")
        return {}
    for role, columns in stated.items():
        if columns:
            require(columns[0], names, f"data.columns.{role}")
    return {role: columns for role, columns in found.items() if columns}


def _names(purpose: Purpose, role: str, columns: Sequence[str]) -> bool:
    return any(find(name, columns) for name in purpose.stated.get(role, ()))


def _stated_roles(names: list[str], purpose: Purpose) -> dict[str, tuple[str, ...]]:
    """With each column's name as the table spells it."""
    roles = {}
    for role, stated in purpose.stated.items():
        wanted = [name for name in stated if role not in purpose.optional or find(name, names)]
        if wanted and role not in LOG_SPELLINGS:
            roles[role] = tuple(require(name, names, _KEYS.get(role, f"data.columns.{role}")) for name in wanted)
    return roles


def _set_judges_apart(frame: pd.DataFrame, purpose: Purpose, roles: dict[str, tuple[str, ...]]) -> None:
    """Columns that are called model labels, by a key or by their own names."""
    config, labels = purpose.config, roles.pop("label", ())
    named = [column for name in config.model_labels if (column := find(name, list(frame)))]
    named += [name for name in labels if is_model_label(name) and config.labels_by != "people"]
    usual = [name for name in likeliest("label", list(frame)) if frame[name].notna().any()]
    has_label = labels or usual or purpose.has_judgments or purpose.has_log
    # Unasked, a name is enough only where it is ours, or where the table would otherwise have no label.
    found = [name for name in frame if is_model_label(name) and (name.startswith("model_label") or not has_label)]
    if judges := tuple(dict.fromkeys([*named, *(name for name in found if name not in labels)])):
        roles["model_label"] = judges
    if human := tuple(name for name in labels if name not in judges):
        roles["label"] = human
