"""Columns by name: which one a user means, and which names say that a column is no feature."""

import re
from collections.abc import Collection

from harness.errors import ConfigError, suggest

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
        "human manual expert editor editorial crowd rater judge judged assessor annotator agent llm "
        "ai model auto pseudo weak silver gold ground graded second other alt orig original "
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
    r"|(rater|judge|assessor|annotator|human|expert|llm)\d*score"
    r"|(avg|mean|median|max|min)(grade|relevance)"
)
_OF_A_MODEL = {"llm", "ai", "model"}
# Beside a word for the label, any other word may be the name of whoever made it.
_NAMES_NOBODY = re.compile(
    _any(
        "labels? grades? relevan(ce|t|cy) rel ratings? judge?ment truth qrels? annotation score level value class is "
        "was the of final true ground gold human manual expert editor(ial)? crowd rater judge assessor annotator agent "
        "consensus majority mean avg median max min binary graded raw new old v y target user query doc train test "
        "click"
    )
    + r"?\d*"
)
_AUTHOR = re.compile(
    r"(.*(judge|annotator|assessor|rater|label+er|grader|evaluator|llm).*|(judg|rat|label+|annotat|grad|assess)edby)"
    r"|(label|judge?ment|grade|rating)(source|type|origin|model)|model(name|id|version)"
)
_EXPLANATION = {"prompt", "reason", "reasoning", "rationale", "explanation", "justification", "completion"}
_ORIGIN = {"model", "source", "author", "origin", "by", "provider", "engine", "method", "system", "agent", "reviewer"}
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


def likeliest(role: str, among: Collection[str]) -> list[str]:
    """The columns that have the most usual of the role's names."""
    groups = SPELLINGS.get(role) or LOG_SPELLINGS.get(role, [])
    return next(filter(None, ([name for name in among if simplify(name) in each.split()] for each in groups)), [])


def is_spelled(name: str, *roles: str) -> bool:
    return any(likeliest(role, [name]) for role in roles)


def speaks_of_labels(name: str) -> bool:
    return _kind_by_words(name) == "a label" or bool(set(_words(name)) & _GRADE_WORDS)


def is_plainly_a_label(name: str) -> bool:
    """Unlike `relevance` and `rating`, which an engine's score and a product's stars are called too."""
    return bool({"label", "grade", "judgment", "judgement", "final"} & set(_words(name)))


def is_final(name: str) -> bool:
    return "final" in _words(name)


def is_a_rating(name: str) -> bool:
    return simplify(name) in ("rating", "ratings", "userrating")


def is_model_label(name: str) -> bool:
    """Whether a column's name says that it holds a model's labels, as `llm_grade` does and `label_model` does not."""
    return bool(_OF_A_MODEL & set(_words(name))) and speaks_of_labels(name) and _words(name)[-1] != "model"


def has_a_maker(name: str) -> bool:
    """Whether a column of labels may be named for whoever made them."""
    return speaks_of_labels(name) and not all(map(_NAMES_NOBODY.fullmatch, _words(name)))


def names_the_author(name: str) -> bool:
    """Of each label, as `annotator` does."""
    return bool(_AUTHOR.fullmatch("".join(_words(name)))) and not explains_the_label(name)


def explains_the_label(name: str) -> bool:
    return bool(_EXPLANATION & set(_words(name)))


def names_an_origin(name: str) -> bool:
    """That of a label, or of a document: `source` may be either."""
    return bool(_ORIGIN & set(_words(name)))


def other_kind(name: str) -> str | None:
    """What the name says that a column without a role is, if that is something other than a feature."""
    return "an id" if is_spelled(name, "query", "doc") else _kind_by_words(name)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _kind_by_words(name: str) -> str | None:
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
