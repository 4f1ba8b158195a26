"""Roles that nobody stated. A guess stands if it is the one plausible reading and the values fit; else we ask."""

from collections.abc import Collection, Sequence
from contextlib import suppress

import pandas as pd

from harness.errors import DataError
from harness.io import column_names as names
from harness.io.cells import as_flags, as_text, as_times, kind_of, try_numbers
from harness.io.purposes import Purpose
from harness.io.questions import Answer, ask, is_open, with_values
from harness.io.reader import Batch

_SAMPLED_ROWS = 20_000
_MAX_GRADES = 30  # a column with more values holds scores or counts
_FEW_AUTHORS = 5
_ECHO = 0.2  # Cohen's κ with the label
_WITHIN_A_QUERY = 0.25  # of the variance of a column of times
_MEANINGS = {
    "propensity": "it is the chance that a user looked at the result, given its position",
    "impressions": "each row sums up that many showings of the result",
    "randomised": "it marks the searches whose results were shown in random order",
}


class Guesses:
    """About one table. `roles` holds what is settled so far, and is added to."""

    def __init__(self, batch: Batch, purpose: Purpose, roles: dict[str, tuple[str, ...]]) -> None:
        self._batch, self._purpose, self._roles = batch, purpose, roles
        self._frame, self._source = batch.frame.head(_SAMPLED_ROWS), batch.origin["file"].iloc[0]

    def by_name(self, role: str) -> None:
        free = self._free(shared=("group", "segment", "show"))
        if role == "show":  # a number, such as a score on the title, is a feature
            free = [name for name in free if names.is_spelled(name, role) and self._is_text(name)]
        found = names.likeliest(role, free)
        if len(found) > 1 and role not in ("text", "show"):
            self._which(role, found)
        self._take(role, found)

    def of_a_log(self, role: str, found: Sequence[str]) -> None:
        """These three change the weight of every click, and ordinary features go by the same names."""
        if len(found) > 1 and role != "session":
            self._which(role, found)
        elif role in _MEANINGS:
            if not self._fits_a_log(role, found[0]):
                return
            if self._could_be_a_feature(role, found[0]):
                ask(
                    f"{self._source}: is column {self._shown(found[0])} part of the click log?",
                    Answer(f"data.columns.{role}", found[0], _MEANINGS[role]),
                    Answer(f"data.columns.{role}", "none", "it is anything else"),
                )
                return
        self._take(role, found)

    def label(self, clicks: str | None, is_log: bool) -> None:
        """`clicks` is a column or a file that would decide in its place."""
        free = [name for name in self._free() if not names.is_model_label(name) and self._is_filled(name)]
        usual = names.likeliest("label", free) or names.likeliest("label", self._free())
        if not (usual or clicks or "model_label" in self._roles or self._purpose.config.model_labels):
            usual = [name for name in free if names.has_a_maker(name) and names.is_plainly_a_label(name)][:1]
        rivals = [name for name in free if name not in usual[:1] and self._could_be_the_label(name, usual[:1])]
        if not usual:
            return
        if clicks and self._is_filled(usual[0]) and (is_log or not names.is_plainly_a_label(usual[0])):
            ask(
                f"{self._source}: there are clicks, and also {self._shown(usual[0])}. Which is to decide?",
                *(Answer("data.columns.label", name, "it holds grades of relevance") for name in (usual[0], *rivals)),
                Answer("data.columns.label", "none", f"the clicks in {clicks!r} are to decide"),
            )
            return
        if rivals:
            self._which("label", [usual[0], *rivals])
        elif doubt := self._doubt_about(usual[0]):
            ask(
                f"{self._source}: is column {self._shown(usual[0])} the label? {doubt}",
                Answer("data.columns.label", usual[0], "it says how relevant each document is to its query"),
                Answer("data.columns.label", "none", "it is anything else; or give the label's column in its place"),
            )
        self._take("label", usual)

    def second_opinions(self) -> None:
        """A would-be feature that is named like a label and repeats it too well, as `vicuna_grade` may."""
        config, label = self._purpose.config, self._numbers(self._roles["label"][0])
        for name in self._free():
            if not names.has_a_maker(name) or names.other_kind(name) or names.find(name, self._purpose.features):
                continue
            both = pd.DataFrame({"theirs": self._numbers(name), "ours": label}).dropna()
            by_chance = both["theirs"].map(both["ours"].value_counts(normalize=True)).mean(skipna=False)
            if (both["theirs"] == both["ours"]).mean() - by_chance > _ECHO * (1 - by_chance):
                rules = config.features or ("*",)
                ask(
                    f"{self._source}: column {self._shown(name)} often has the label's own value. What is it?",
                    Answer("data.model_labels", [*config.model_labels, name], "it holds a model's labels"),
                    Answer("data.features", [*rules, f"-{name}"], "it holds any other labels"),
                    Answer("data.features", [*rules, name], "it is a feature, which is known before ranking"),
                )

    def model_labels(self) -> None:
        """In a table that is known to hold some."""
        free = [name for name in self._free() if self._is_filled(name)]
        named = [name for name in free if names.speaks_of_labels(name) or names.is_spelled(name, "score")]
        if theirs := [name for name in named if names.is_model_label(name) or names.has_a_maker(name)]:
            self._roles["model_label"] = tuple(theirs)
            return
        found = [*named, *(name for name in free if name not in named and self._holds_grades(name, least=3))]
        if len(found := found or (free if len(free) == 1 else [])) > 1:
            self._which("model_label", found)
        self._take("model_label", found)

    def author(self, is_known: bool) -> None:
        """Of the labels. `is_known` says that the user has told whether people or a model made them."""
        (label, *others), free = self._roles.get("label") or self._roles["model_label"], self._free()
        if any(map(names.is_model_label, self._frame)) and "label" in self._roles:
            return  # beside a column of model labels, a model's name or reasons are about that column
        found = [] if "author" in self._purpose.stated else [name for name in free if self._may_name_the_author(name)]
        found = sorted(self._roles.get("author") or found, key=lambda name: not names.names_the_author(name))
        self._take("author", [] if others else found)
        if is_known or is_open("data.columns.label") or not (found or names.has_a_maker(label)):
            return
        sign = f"Column {self._shown(found[0])} may say." if found else "Its name may say."
        answers = [
            Answer("data.labels_by", "people", "people gave all of them"),
            Answer("data.labels_by", "model", "a model did"),
        ]
        if found and (authors := as_text(self._frame[found[0]][self._frame[label].notna()])).nunique(dropna=False) > 1:
            some = authors.dropna().iloc[0] if authors.nunique() <= _FEW_AUTHORS else "*"
            answers.append(Answer("data.model_authors", [some], "both did; list the values that stand for a model"))
        ask(f"{self._source}: who made the labels in {label!r}? {sign}", *answers)

    def doc(self, is_log: bool) -> None:
        """Without one, a row's place stands for its document. That will not do in a log, nor on a list to judge."""
        labels = [self._batch.frame[name] for name in self._roles.get("label", ())]
        if not (is_log or any(cells.isna().any() or (cells == "").any() for cells in labels)):
            return
        if found := [name for name in self._free() if self._could_be_the_doc(name)]:
            answers = [Answer("data.columns.doc", name, "that is the document's id") for name in found]
            shown = [self._roles[role][0] for role in ("query", "position") if is_log]
            if not (is_log and self._frame[shown].dropna().duplicated().any()):
                answers.append(Answer("data.columns.doc", "none", "a row's place in its query is to stand for it"))
            ask(
                f"{self._source}: which column says what document a row is? It could be "
                f"{' or '.join(map(self._shown, found))}.",
                *answers,
            )
            self._take("doc", found)

    def date(self) -> None:
        """Times that hardly vary within a query. Those that do are the documents' own."""
        batch = self._batch
        for name in self._free():
            if names.other_kind(name) == "a date" or kind_of(self._frame[name]) == "date":
                with suppress(DataError):  # it was not asked for, so it cannot be at fault
                    times = as_times(batch.frame[name], batch.origin, name)
                    within = times - times.groupby(batch.frame[self._roles["query"][0]]).transform("mean")
                    if within.var() < _WITHIN_A_QUERY * times.var():
                        return self._take("date", [name])
        return None

    def _free(self, shared: Collection[str] = ()) -> list[str]:
        taken = {name for role, columns in self._roles.items() for name in columns if role not in shared}
        return [name for name in self._frame if name not in taken and name not in self._batch.spooled]

    def _take(self, role: str, found: Sequence[str]) -> None:
        self._roles.update({role: (found[0],)} if found else {})

    def _which(self, role: str, found: Sequence[str]) -> None:
        what = role.replace("_", " ")
        ask(
            f"{self._source}: {' and '.join(map(self._shown, found))} could each be the {what}.",
            *(Answer(f"data.columns.{role}", name, f"that is the {what}") for name in found),
        )

    def _shown(self, name: str) -> str:
        return with_values(self._frame[name])

    def _numbers(self, name: str) -> pd.Series:
        return try_numbers(self._frame[name])[0]

    def _is_filled(self, name: str) -> bool:
        return kind_of(self._batch.frame[name]) != "empty"

    def _is_text(self, name: str) -> bool:
        return kind_of(self._frame[name]) == "text"

    def _holds_grades(self, name: str, least: int = 2) -> bool:
        values = self._numbers(name).dropna()
        return bool(
            least <= values.nunique() <= _MAX_GRADES and values.between(-2, 10).all() and not (values % 1).any()
        )

    def _could_be_the_label(self, name: str, usual: Sequence[str]) -> bool:
        """As well as the usual one. A product's rating is not, nor is one rater's beside the final grade."""
        if not (usual and names.other_kind(name) == "a label") or names.find(name, self._purpose.features):
            return False
        if names.is_final(usual[0]) or (names.is_a_rating(name) and names.is_plainly_a_label(usual[0])):
            return False
        theirs, ours = (as_text(self._frame[each]) for each in (name, usual[0]))
        if theirs.nunique(dropna=False) < 2 or not ours.count():
            return bool(theirs.nunique() > 1)
        # One that only repeats the other, on more rows or on fewer, cannot contradict it.
        return all((first != second)[first.notna()].any() for first, second in ((theirs, ours), (ours, theirs)))

    def _doubt_about(self, name: str) -> str | None:
        """Why a column whose name could mean other things too may not be the label."""
        values = self._numbers(name)
        if names.is_plainly_a_label(name):
            return None
        if values.nunique() > _MAX_GRADES:
            return "It holds scores, such as an engine gives, and not grades."
        if doc := self._roles.get("doc"):
            queries = self._frame[self._roles["query"][0]]
            pairs = pd.DataFrame({"query": queries, "doc": self._frame[doc[0]], "label": values}).dropna()
            again = pairs.drop_duplicates(["query", "doc"]).groupby("doc")["label"].agg(["size", "nunique"])
            if len(again := again[again["size"] > 1]) >= _MAX_GRADES and (again["nunique"] == 1).all():
                return "Each document has the same value for every query."
        return None

    def _fits_a_log(self, role: str, name: str) -> bool:
        values = (as_flags(self._frame[name]) if role == "randomised" else self._numbers(name)).dropna()
        if role == "randomised":
            return bool(values.isin((0, 1)).all())
        return bool(values.between(0, 1).all() if role == "propensity" else (values >= 0).all())

    def _could_be_a_feature(self, role: str, name: str) -> bool:
        if role == "impressions":  # a row of one impression has at most one click
            return bool(as_flags(self._frame[self._roles["click"][0]]).max() <= 1 < self._numbers(name).max())
        if role == "randomised" and (session := self._roles.get("session")):
            searches = [self._frame[each] for each in (*session, *self._roles["query"])]
            if self._frame[name].groupby(searches).nunique().max() > 1:  # it is not a search that it marks
                return True
        return role == "propensity" or names.simplify(name) == "random"

    def _may_name_the_author(self, name: str) -> bool:
        """Under a name that a document's own attribute may have too, only a few values or gaps like the label's do."""
        if not self._is_text(name) or names.find(name, self._purpose.features):
            return False
        cells, label = as_text(self._frame[name]), (self._roles.get("label") or self._roles["model_label"])[0]
        is_labelled = as_text(self._frame[label]).notna()
        if names.names_the_author(name) or names.explains_the_label(name):
            return bool(cells[is_labelled].count())
        goes_with_the_label = not is_labelled.all() and cells.notna().equals(is_labelled)
        return bool((goes_with_the_label or names.names_an_origin(name)) and 0 < cells.nunique() <= _FEW_AUTHORS)

    def _could_be_the_doc(self, name: str) -> bool:
        cells = as_text(self._frame[name])
        is_code = self._is_text(name) and cells.str.contains(" ").mean() < 0.5 and cells.nunique() > _MAX_GRADES
        if not (is_code or names.other_kind(name) == "an id") or cells.hasnans:
            return False
        search = [self._frame[self._roles[role][0]] for role in ("query", "session") if role in self._roles]
        if "position" in self._roles and "session" not in self._roles:  # a query's searches cannot be told apart
            return bool(
                cells.groupby(search).nunique().mean() >= self._numbers(self._roles["position"][0]).nunique() / 2
            )
        return bool(pd.concat([*search, cells], axis=1).duplicated().mean() < 0.05)
