"""What follows from the verdict: what to do, the headline, the cautions, and the gates that `fail_on` can name."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from harness.data.evidence import KINDS
from harness.errors import count, quoted, some
from harness.records.summary import Decision, Summary, Verdict
from harness.review.audits.finding import Finding

MAX_CAUTIONS = 3
_OPINIONS = {
    "better": "{} ranks better than {}",
    "worse": "{} ranks worse than {}",
    "equivalent": "{} ranks as well as {}",
    "cannot_tell": "{} cannot be told from {}",
}

_WHY = {
    "noise": ": the difference is within the noise",
    "few_queries": ": there are too few independent queries",
    "unjudged": ": it depends on documents that nobody judged",
    "position_bias": ": it depends on how strongly position sways clicks",
    "model_labels": ": there is only a model judge's opinion",
    "leakage": ": the test data leaks into training",
    "upside_down": ": the incumbent's scores look upside down",
    "unmatched": ": the baseline returns no judged document",
    "drift": ": the latest queries contradict the earlier ones",
    None: "",
}


def decide(summary: Summary) -> Decision:
    """Every word follows from the verdict."""
    verdict = summary.verdict
    if verdict is None:
        if any(run.status != "ok" for run in summary.runs):
            return Decision(action="fix_data", text="Mend the errors and run again: no challenger finished.")
        return Decision(action="keep", text=f"Keep {quoted(summary.baseline)}: there is nothing to compare it with.")
    winner, baseline = quoted(verdict.winner), quoted(verdict.baseline)
    if verdict.reason == "drift":
        column = summary.audits["drift"].evidence.column
        why = f"the latest queries by {quoted(column)} contradict the earlier ones about {winner} and {baseline}"
        return Decision(action="fix_data", text=f"Set `data.columns.time={column}` before deciding: {why}.")
    if verdict.is_withheld:
        return Decision(action="fix_data", text=f"Fix the data before deciding: {_fault(summary, verdict)}.")
    if verdict.outcome == "better":
        return Decision(action="ship", text=f"Ship {winner}: it ranks better than {baseline}.")
    if verdict.outcome == "worse":
        return Decision(action="keep", text=f"Keep {baseline}: the best challenger, {winner}, ranks worse.")
    if verdict.outcome == "equivalent":
        why = f"they differ by less than {verdict.min_effect:g}, too little to matter"
        return Decision(action="either", text=f"Use {winner} or {baseline}, whichever is cheaper: {why}.")
    if verdict.opinion and summary.to_judge:
        task = f"Have people check the {count(summary.to_judge.documents, 'result')} in `to_judge.csv` before deciding"
        judges = some(map(quoted, summary.data.model_judges), 2)
        view = _OPINIONS[verdict.opinion].format(winner, baseline)
        return Decision(
            action="judge", text=f"{task}: {view}, but that is only the opinion of the model judge {judges}."
        )
    if (
        summary.to_judge
        and verdict.unjudged
        and (verdict.reason in ("unjudged", "position_bias") or verdict.unjudged.outweighs_noise)
    ):
        task = f"Have the {count(summary.to_judge.documents, 'result')} in `to_judge.csv` judged before deciding"
        why = KINDS[summary.data.evidence].why_open.format(winner=winner, baseline=baseline)
        return Decision(action="judge", text=f"{task}: {why}.")
    unit = "groups of related test queries" if verdict.units < verdict.queries else "test queries"
    more = f"about {verdict.more_units:,} more" if verdict.more_units else "more"
    why = f"the {verdict.units:,} here are too few to tell {winner} from {baseline}"
    return Decision(action="more_queries", text=f"Add {more} {unit} before deciding: {why}.")


def cautions(summary: Summary, findings: Mapping[str, Finding]) -> tuple[str, ...]:
    """Those that bear on the decision, the gravest first."""
    by_severity = [findings[flag.code] for flag in summary.flags]
    grave = [finding.caution for finding in by_severity if finding.caution and finding.is_grave]
    other = [finding.caution for finding in by_severity if finding.caution and not finding.is_grave]
    if summary.verdict and summary.verdict.is_withheld:  # nothing else matters until it is mended
        return (*grave, *summary.verdict.caveats)[:MAX_CAUTIONS]
    return (*grave, *summary.data.cautions, *_about_the_runs(summary), *other)[:MAX_CAUTIONS]


def _fault(summary: Summary, verdict: Verdict) -> str:
    if verdict.reason == "upside_down":
        return f"the scores of {quoted(verdict.baseline)} look upside down, so anything would beat it"
    if verdict.reason == "unmatched":
        return f"{quoted(verdict.baseline)} returns no judged document, so anything would beat it"
    concerned = [run for run in summary.runs if verdict.winner is None or run.name == verdict.baseline]
    if features := list(dict.fromkeys(feature for run in concerned for feature in run.leaks)):
        who = "every challenger" if verdict.winner is None else quoted(verdict.baseline)
        return f"{who} was in effect told the label, by {some(map(quoted, features), 3)}"
    if verdict.baseline in _memorised(summary):
        return f"{quoted(verdict.baseline)} looks to have been trained on the test queries, so it has an unfair lead"
    return "the models were tested on queries that they had in effect been trained on"


def _memorised(summary: Summary) -> list[str]:
    return [name for flag in summary.flags if flag.code == "memorised" for name in flag.runs]


def _about_the_runs(summary: Summary) -> Iterator[str]:
    verdict, winner = summary.verdict, summary.winner
    if failed := [run for run in summary.runs if run.status != "ok"]:
        names = some((quoted(run.name) for run in failed), 2)
        yield f"{names} failed and {'is' if len(failed) == 1 else 'are'} not compared: see the details below."
    if not (verdict and winner):
        return
    yield from verdict.caveats
    for run in (run for run in summary.runs if run.kind == "baseline" and run.name not in _memorised(summary)):
        if run.name == verdict.baseline == "best_feature" and not summary.data.incumbent:
            yield "`best_feature` only sorts by one feature. To compare with production, set `data.incumbent`."
        elif run.name != verdict.baseline and run.against_winner and (run.against_winner.difference or 0) > 0:
            yield f"{quoted(run.name)}, which needs no training, scores higher than {quoted(winner.name)}."
    if verdict.contenders and summary.to_judge:
        rivals = quoted(verdict.contenders[0]) + f" or {len(verdict.contenders) - 1} more" * (
            len(verdict.contenders) > 1
        )
        yield f"The choice among challengers is open: {rivals} may be better. `to_judge.csv` aims to settle it."
    if verdict.outcome == "better":
        chance = (1 - verdict.confidence) / max(len(summary.segments), 1)
        losing = [s for s in summary.segments if (s.interval[1] or 0) < 0 and (s.p_value or 1) <= chance]
        for segment in sorted(losing, key=lambda segment: segment.difference or 0)[:1]:
            where = f"the {count(segment.queries, 'query')} with {segment.by} {quoted(segment.segment)}"
            yield f"{quoted(winner.name)} is worse on {where}."
        if (verdict.interval[1] or 0) < verdict.min_effect:
            yield f"The gain of {quoted(winner.name)} is real, but below the {verdict.min_effect:g} that matters."


def headline(summary: Summary, quote: Callable[[str], str] = str) -> str:
    verdict = summary.verdict
    if verdict is None:
        failed = any(run.status != "ok" for run in summary.runs)
        return "No verdict: " + (
            "no challenger finished." if failed else "there is nothing to compare with the baseline."
        )
    if verdict.winner is None:
        return "No verdict: every challenger uses a feature that knows the label."
    winner, baseline = quote(verdict.winner), quote(verdict.baseline)
    claim = {
        "better": f"{winner} is better than {baseline}",
        "worse": f"The best challenger, {winner}, is worse than {baseline}",
        "equivalent": f"{winner} is equivalent to {baseline}, to within {verdict.min_effect:g}",
        "cannot_tell": f"Cannot tell whether {winner} is better than {baseline}",
    }[verdict.outcome]
    return f"{claim}{_WHY[verdict.reason]}."


def _may_be_worse(verdict: Verdict | None) -> bool:
    if verdict is None or verdict.is_withheld or (low := verdict.interval[0]) is None:
        return True
    is_vetoed = verdict.outcome == "cannot_tell" and low > 0  # the judged documents contradict the interval
    return low < -verdict.min_effect or is_vetoed or verdict.opinion is not None


GATES: dict[str, Callable[[Verdict | None], bool]] = {
    "worse": lambda verdict: verdict is not None and "worse" in (verdict.outcome, verdict.opinion),
    "may_be_worse": _may_be_worse,
    "not_better": lambda verdict: verdict is None or verdict.outcome != "better",
}


def failing(summary: Summary, fail_on: Iterable[str]) -> list[str]:
    raised = {flag.code for flag in summary.flags}
    return [name for name in fail_on if (GATES[name](summary.verdict) if name in GATES else name in raised)]
