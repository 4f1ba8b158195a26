"""Columns by name: which one a user means, and which names say that a column is no feature."""

import re
from collections.abc import Collection

from harness.errors import ConfigError, suggest


def _any(words: str) -> str:
    return "(?:" + "|".join(words.split()) + ")"


def _only(core: str, qualifiers: str) -> re.Pattern[str]:
    """A core word with nothing around it but qualifiers: `is_clicked`, and not `click_rate_30d`."""
    around = _any(f"{qualifiers} is was has did has?been user final true actual raw new old flag bool binary ind v \\d")
    return re.compile(f"{around}*{_any(core)}{around}*")


_ENTITIES = (
    "user visitor customer client member account session visit request impression event search srch query topic "
    "doc document item product listing passage sku offer ad group row record device"
)
# Each is matched against the whole name, in lower case and without its punctuation.
_KINDS = {
    "a label": _only(
        "labels? grades? relevance relevant rel relevancy ratings? target y truth gt qrels? verdict "
        "relevance(score|level|grade|rating) gain",
        "human manual expert editor editorial crowd rater judge judged assessor annotator agent llm gpt o mini claude "
        "gemini llama mistral ai model auto pseudo weak silver gold ground graded second other alt orig original "
        "consensus majority click train test value",
    ),
    "an outcome": _only(
        "click(s|ed)? book(ed|ings?) purchase[ds]? bought buy order(s|ed)? convert(ed)? conversions? "
        "add(ed)?to(cart|basket|bag) atc cart(ed)? checkout dwell(time)? timeonpage watch(ed|time) viewed skipped "
        "liked saved applied played downloaded engaged engagement reward outcome impressions?",
        "gross net usd eur gbp amount value revenue count n num long sat last position pos rank "
        "time ms s sec secs seconds minutes",
    ),
    "a display position": _only(
        "position pos rank ranking slot place placement (display|sort|result)(order|index|idx)",
        "rank display displayed shown serp result results list search impression logged log served orig original prod "
        "production current abs absolute in on at item doc",
    ),
    "a weight": _only(
        "weights? wt propensity ipw ips", "sample sampling row query instance example train training importance "
        "inverse inv score group class label ipw ips",
    ),
    "a row number": re.compile(
        r"index|idx|level0|rn|seq|unnamed.*|index(level)?\d+|(row|line|record|serial|seq)(number|num|no|nr|index|idx)?"
    ),
    "an id": re.compile(
        f"{_any(_ENTITIES)}{_any('id uid uuid guid key hash idx no')}|id{_any(_ENTITIES)}|"
        + _any("user visitor customer session qid uid pid sid doc document docno item query topic")
    ),
}  # fmt: skip
# These are matched against the name's words, as other words may stand beside them.
_ID_WORDS = {"id", "uid", "uuid", "guid", "sku"}
_LABEL_WORDS = {"label", "labels", "judgment", "judgement", "truth", "qrel", "annotation"}
_GRADE_WORDS = {"grade", "rating", "relevance"}
_MEASURE_WORD = re.compile(r"bm25|tf|idf|tfidf|match(es)?|overlap|sim(ilarity)?|count|len(gth)?|coverage|same|since")
_RATER = re.compile(
    r"(rater|judge|assessor|annotator|agent)(\d+|[a-z])"
    r"|(rater|judge|assessor|annotator|human|expert|llm|gpt\w*)\d*score"
    r"|(avg|mean|median|max|min)(grade|relevance)"
)
_MODEL_WORD = re.compile(
    r"(llm|gpt|chatgpt|openai|claude|anthropic|gemini|gemma|llama|mistral|mixtral|qwen|deepseek|umbrela|ai)\d*o?|o[134]"
)
_ABOUT_A_MODEL = {"model", "name", "version", "judge", "prompt", "reason", "reasoning", "rationale", "explanation"}
_JUDGE = re.compile(
    r"(judge|annotator|assessor|rater|label+er|model)(name|id|type)?|(judged|rated|label+ed|annotated)by|(label)?source"
)
_DATE = re.compile(r"(?i)(^|[\W_])(date|datetime|timestamp)$|_at$|^(time|ts)$")


def simplify(name: str) -> str:
    """A name without its letter case and what stands between its words. Signs stay: `ctr_%` is not `ctr`."""
    return re.sub(r"[\s_.:/()\[\]'\"-]", "", name).casefold()


def find(name: str, among: Collection[str]) -> str | None:
    """The column that a user means by a name or by a LETOR feature number."""
    if name in among:
        return name
    wanted = (simplify(name), f"f{name}")
    return next((column for column in among if simplify(column) in wanted), None)


def require(name: str, among: Collection[str], key: str) -> str:
    if (column := find(name, among)) is None:
        nor = ", nor is there such a file" * (key in ("data.incumbent", "data.baselines") and "." in name)
        raise ConfigError(f"{key} names {name!r}, and the data has no such column{nor}. {suggest(name, among)}")
    return column


def names_a_model(text: str) -> bool:
    """Whether a name or a cell, such as `gpt-4o`, speaks of a model and not of a person."""
    return _words(text) == ["model"] or any(map(_MODEL_WORD.fullmatch, _words(text)))


def may_name_the_judge(name: str) -> bool:
    """Whether a column, such as `annotator`, may say who gave each label."""
    return bool(_JUDGE.fullmatch("".join(_words(name))))


def describes_a_model(name: str) -> bool:
    """Whether a column, such as `llm_reasoning`, is filled only where a model gave the label."""
    words = _words(name)
    rest = {word for word in words if not _MODEL_WORD.fullmatch(word)}
    return "".join(words) in ("judgemodel", "promptversion") or (
        len(rest) < len(words) and rest <= _ABOUT_A_MODEL and bool(rest or words == ["llm"])
    )


def is_model_label(name: str) -> bool:
    """Whether a column's name says that it holds a model's labels, as `llm_grade` does."""
    words = set(_words(name))
    return (names_a_model(name) or "model" in words) and (kind_by_name(name) == "a label" or bool(words & _GRADE_WORDS))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def kind_by_name(name: str) -> str | None:
    """What the name says that the column is, if that is something other than a feature."""
    words = _words(name)
    joined = "".join(words)
    is_measure = any(map(_MEASURE_WORD.fullmatch, words))  # `exact_match_sku` says something about an id
    if words and words[-1] in _ID_WORDS and not is_measure and "is" not in words:
        return "an id"
    if _RATER.fullmatch(joined) or (_LABEL_WORDS & set(words) and not is_measure):
        return "a label"
    if not re.search(r"\d(d|h|w|m|days?|hours?)$", joined):  # a count over a past window is a fair feature
        for kind, pattern in _KINDS.items():
            if pattern.fullmatch(joined):
                return kind
    return "a date" if _DATE.search(name) and not is_measure else None
