"""The verdict in one sentence."""

from collections.abc import Callable

from harness.records.summary import Summary

_WHY = {
    "noise": ": the difference is within the noise",
    "few_queries": ": there are too few independent queries",
    "unjudged": ": it depends on documents that nobody judged",
    "position_bias": ": it depends on how strongly position sways clicks",
    "model_labels": ": there is only a model judge's opinion",
    "leakage": ": the test data leaks into training",
    "upside_down": ": the incumbent's scores look upside down",
    None: "",
}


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
