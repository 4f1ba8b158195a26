"""Whether the treatment of unjudged documents picks the leader."""

from itertools import permutations

import numpy as np

from harness.errors import quoted
from harness.records.comparisons import Comparison, record
from harness.records.summary import View
from harness.review.audits.finding import Finding, audit, without_a_pool
from harness.review.contest import Contest

_VIEWS: tuple[View, ...] = ("plain", "condensed", "estimated")


@record
class Flip(Comparison):
    view: View
    leader: str
    over: str


@record
class Leaders:
    leaders: dict[View, str]
    flips: tuple[Flip, ...]


@audit
def verdict_flips(contest: Contest) -> Finding:
    lineup = contest.lineup
    evaluator, names = contest.evaluator, lineup.configurations
    if finding := without_a_pool(lineup):
        return finding
    if not contest.estimator.is_modelled or len(names) < 2:
        return Finding.not_assessable("It needs two runs, and both relevant and irrelevant judgments.")
    leaders: dict[View, str] = {}
    for view in _VIEWS:
        means = np.nan_to_num(evaluator.measured(view).means)
        leaders[view] = names[int(np.argmax([lineup.mean_of(name, means) for name in names]))]
    flips = []
    for view, other in permutations(_VIEWS, 2):
        if leaders[view] != leaders[other]:
            lead = evaluator.compare(leaders[view], leaders[other], view)
            if lead.low > 0 and lead.mean >= lineup.config.eval.min_effect:
                flips.append(Flip(view=view, leader=leaders[view], over=leaders[other], **lead.as_comparison()))
    evidence = Leaders(leaders=leaders, flips=tuple(flips))
    if not flips:
        return Finding.clear("No view of the unjudged documents has a clearly different leader.", evidence)
    message = (
        f"With unjudged as 0, {quoted(leaders['plain'])} has the highest score; on judged documents only, "
        f"{quoted(leaders['condensed'])}; by the estimate, {quoted(leaders['estimated'])}."
    )
    action = "Do not quote the unjudged-as-0 figure alone."
    misled = any(flip.view == "plain" for flip in flips) and leaders["plain"] != contest.winner
    caution = f"Tools that count unjudged results as irrelevant would put {quoted(leaders['plain'])} first."
    return Finding("raised", message, evidence, list(dict.fromkeys(leaders.values())), "high", action, caution * misled)
