"""The audit of the split: see `data/leakage.py` for what is looked for."""

from harness.audits.flags.finding import Finding, audit, not_assessable
from harness.audits.standing import Standing
from harness.data.leakage import find_leaks
from harness.data.splits import split_queries


@audit
def leakage(standing: Standing) -> Finding:
    evidence, data = standing.evidence, standing.evidence.collection.data
    trained = [entry for entry in evidence.entries if entry.record.kind == "trained"]
    if not trained:
        return not_assessable("No run was trained here, so there is no split to look at.")
    used = {name for entry in trained for name in entry.record.importance}
    leaks = find_leaks(data, split_queries(data, evidence.config.split), used)
    if not leaks:
        return Finding("clear", "No query or row lies on both sides of the split, and no feature copies the label.")
    details = {leak.kind: leak.evidence for leak in leaks} | {"voids_verdict": any(leak.fatal for leak in leaks)}
    message, action = (
        " ".join(dict.fromkeys(texts)) for texts in zip(*((leak.message, leak.cure) for leak in leaks), strict=True)
    )
    return Finding(
        "raised", message, details, list(dict.fromkeys(entry.candidate for entry in trained)), "high", action
    )
