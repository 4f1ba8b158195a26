"""What a table is read for, and so what is known of its columns before it is opened."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

from harness.config import DataConfig
from harness.io.column_names import LOG_SPELLINGS, find, is_spelled, other_kind, simplify, speaks_of_labels
from harness.io.paths import is_model_file
from harness.io.reader import Source, Table

Roles: TypeAlias = Mapping[str, tuple[str, ...]]  # the columns of each role

IDS = ("query", "doc")
WORDS = (*IDS, "fold", "group", "segment", "text")  # the roles whose cells are text
_OF_CANDIDATES = (*IDS, "label", "fold", "incumbent", "show", "text", "date")
_OF_OTHER_FILES = ("score", "rank", "model_label")


@dataclass(frozen=True)
class Purpose:
    config: DataConfig
    guessed: Collection[str]  # the roles that may be found unaided
    stated: Roles  # by the user's keys; no columns for a role that is `none`
    optional: Collection[str] = ()  # the stated roles whose keys may be about another table
    features: Sequence[str] = ()  # columns that were asked for as features, and so have no other role unasked
    has_judgments: bool = False  # in another file
    has_log: bool = False  # likewise

    @classmethod
    def candidates(cls, config: DataConfig, has_judgments: bool = False, has_log: bool = False) -> Self:
        """With judgments or a log in a file of their own, the keys for their columns are about that file."""
        stated = config.columns.stated
        for role, sources in {"incumbent": [config.incumbent], "baseline": config.baselines}.items():
            if columns := tuple(each.lstrip("+-") for each in sources if each and not is_model_file(each)):
                stated[role] = columns
        purpose = cls(config, _OF_CANDIDATES, stated, (), config.features or (), has_judgments, has_log)
        if has_log:
            is_logged_order = config.incumbent_column in (config.columns.position, "position")
            purpose = purpose.without(*LOG_SPELLINGS, *["incumbent"] * is_logged_order)
            purpose = purpose.lacking("label") if purpose.names_clicks else purpose
        purpose = purpose.without("author").lacking("label") if has_judgments else purpose
        return purpose.without(*_OF_OTHER_FILES)

    @classmethod
    def judgments(cls, config: DataConfig) -> Self:
        """Grades, a click log, or both."""
        guessed = (*IDS, "label", "show", "text", "date", "score")
        optional = (*IDS, "time", "date", "group", "segment", "show", "text", "author")
        return cls(config, guessed, config.columns.stated, optional).without("fold", "weight", *_OF_OTHER_FILES)

    @classmethod
    def log(cls, config: DataConfig) -> Self:
        """One beside the data, of which only the clicks are used."""
        purpose = cls.judgments(config)
        return purpose if purpose.names_clicks else purpose.lacking("label")

    @classmethod
    def pairs(cls, config: DataConfig, *more: str) -> Self:
        """Queries and documents, with `more` roles: a score and a rank, or model labels and their author."""
        roles = (*IDS, *more)
        return cls(
            config, roles, {role: names for role, names in config.columns.stated.items() if role in roles}, roles
        )

    def without(self, *roles: str) -> Self:
        """As though nothing had been stated of these."""
        return replace(self, stated={role: names for role, names in self.stated.items() if role not in roles})

    def lacking(self, role: str) -> Self:
        return replace(self, stated={**self.stated, role: ()})

    @property
    def has_features(self) -> bool:
        return self.guessed == _OF_CANDIDATES

    @property
    def names_clicks(self) -> bool:
        """Whether the label's key does. Clicks are not judgments, whatever key they come under."""
        labels = self.stated.get("label", ())
        return len(labels) == 1 and is_spelled(labels[0], "click") and "click" not in self.stated

    def table(self, source: Source) -> Table:
        return Table(source, self._could_be_query, self._is_text)

    def is_plain_feature(self, name: str) -> bool:
        """Whether a column of numbers under this name can only be a feature."""
        named = [*(each for names in self.stated.values() for each in names), *self.config.categorical]
        is_named = any(find(each, [name]) for each in (*named, *self.config.model_labels))
        return not (is_named or is_spelled(name, *_OF_CANDIDATES) or other_kind(name) or speaks_of_labels(name))

    def could_be(self, name: str, role: str) -> bool:
        return simplify(name) in map(simplify, self.stated[role]) if role in self.stated else is_spelled(name, role)

    def _could_be_query(self, name: str) -> bool:
        return self.could_be(name, "query") or is_spelled(name, "query")

    def _is_text(self, name: str) -> bool:
        is_words = any(self.could_be(name, role) for role in (*WORDS, "show")) or is_spelled(name, *IDS)
        return is_words or bool(find(name, self.config.categorical))
