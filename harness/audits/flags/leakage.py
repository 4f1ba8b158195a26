"""Whether the test part is new to the models, and whether any of them was told the label."""

from dataclasses import asdict

from harness.audits.flags.finding import Finding, audit, not_assessable
from harness.audits.standing import Standing
from harness.data.feature_leaks import describe_leaks
from harness.data.leakage import find_split_leaks
from harness.data.splits import split_queries


@audit
def leakage(standing: Standing) -> Finding:
    evidence, data = standing.evidence, standing.evidence.collection.data
    trained = [name for name in evidence.candidates if evidence.seeds(name)[0].record.kind == "trained"]
    if not trained:
        return not_assessable("No run was trained here, so there is no split to look at.")
    in_split = find_split_leaks(data, split_queries(data, evidence.config.split))
    used = {name: evidence.leaks[name] for run in trained for name in evidence.leaky_features(run)}
    if not (in_split or used):
        return Finding("clear", "No related queries lie on both sides of the split, and no feature knows the label.")
    texts = [*([describe_leaks(list(used.values()))] if used else []), *((k.message, k.cure) for k in in_split)]
    message, action = (" ".join(dict.fromkeys(column)) for column in zip(*texts, strict=True))
    voids = any(leak.fatal for leak in in_split) or bool(evidence.leaky_features(evidence.baseline))
    details = {leak.kind: asdict(leak) for leak in in_split} | {"voids_verdict": voids}
    details |= {"features": {name: leak.finding for name, leak in used.items()}}
    concerned = [name for name in trained if in_split or evidence.leaky_features(name)]
    return Finding("raised", message, details, concerned, "high", action)
