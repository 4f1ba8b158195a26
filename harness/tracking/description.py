"""What the sweep and each run say about themselves, in Markdown."""

import re

from harness.records.summary import RunSummary, Summary
from harness.report import wording
from harness.tracking.links import Links

# MLflow orders keys alphabetically and cannot delete one, so the first keeps one name whatever decides.
DECIDING = "0_deciding_metric"


def describe_sweep(summary: Summary, links: Links) -> str:
    places = [f"[Read the review]({links.review})", f"[Compare the runs]({links.table})"]
    if summary.winner and summary.winner.mlflow_run_id:
        who = "winner" if summary.verdict and summary.verdict.outcome == "better" else "best challenger"
        places.insert(1, f"[Open the {who}]({links.run(summary.winner.mlflow_run_id)})")
    return _paragraphs(
        " · ".join(places),  # first: the UI folds a description, and its lower lines take no clicks
        f"**{wording.prose(summary.decision.text)}**",
        f"{wording.prose(wording.evidence(summary) or '')} {_deciding(summary)}".strip(),
        "\n".join(f"- {wording.prose(caution)}" for caution in summary.cautions),
    )


def describe_run(summary: Summary, run: RunSummary, links: Links) -> str:
    flags = [flag for flag in summary.flags if run.name in flag.runs]
    return _paragraphs(
        f"[See the decision]({links.run(links.parent)}) · {_standing(summary, run)}",
        "\n".join(
            f"- `{flag.code}` ({flag.severity}): {wording.prose(f'{flag.message} {flag.action}')}" for flag in flags
        ),
    )


def _standing(summary: Summary, run: RunSummary) -> str:
    if run.status != "ok":
        return f"This run failed: {wording.text((run.error or '')[:500])}"
    if run.leaks:
        return f"The label shows through {wording.listed(run.leaks)}, so this run has no `{DECIDING}`."
    if run is summary.winner:
        return f"**{wording.prose(summary.decision.text)}** {_deciding(summary)}"
    return _deciding(summary)


def _deciding(summary: Summary) -> str:
    return f"`{DECIDING}` is {wording.text(wording.figure_name(summary))}."


def _paragraphs(*parts: str) -> str:
    """MLflow's Markdown knows few backslash escapes and draws `:name:` as an emoji, so entities stand in for both."""

    def outside_code(found: re.Match[str]) -> str:
        return found["code"] or f"&#{ord(found[0][-1])};"

    return re.sub(r"(?P<code>`[^`]*`)|\\.|:(?=\S+:)", outside_code, "\n\n".join(filter(None, parts)))
