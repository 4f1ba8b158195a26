"""Whether the test part is new to the models, and whether any of them was told the label."""

from harness.data.feature_leaks import FeatureLeak, describe_leaks
from harness.data.split_leaks import SplitLeak, find_split_leaks
from harness.errors import quoted, some
from harness.records.comparisons import record
from harness.review.audits.finding import Finding, audit
from harness.review.contest import Contest


@record
class Leaks:
    features: tuple[FeatureLeak, ...]
    split: tuple[SplitLeak, ...]
    voids_verdict: bool


@audit
def leakage(contest: Contest) -> Finding:
    lineup = contest.lineup
    if not (lineup.trained and lineup.split):
        return Finding.not_assessable("No run was trained here, so there is no split to look at.")
    in_split = find_split_leaks(lineup.data, lineup.split)
    used = {name: lineup.leaks[name] for run in lineup.trained for name in lineup.leaky_features(run)}
    if not (in_split or used):
        return Finding.clear("No related queries lie on both sides of the split, and no feature knows the label.")
    texts = [describe_leaks(list(used.values()))] if used else []
    texts += [(leak.message, leak.cure) for leak in in_split]
    message, action = (" ".join(dict.fromkeys(column)) for column in zip(*texts, strict=True))
    voids = any(leak.fatal for leak in in_split) or bool(lineup.leaky_features(contest.baseline))
    evidence = Leaks(features=tuple(used.values()), split=tuple(in_split), voids_verdict=voids)
    concerned = [name for name in lineup.trained if in_split or lineup.leaky_features(name)]
    if used and contest.winner and not voids:
        leaky = some((quoted(name) for name in lineup.trained if lineup.leaky_features(name)), 2)
        caution = f"{leaky} could not win, having learned the label from {some(map(quoted, used), 3)}."
    else:
        caution = " ".join(texts[0])
    return Finding("raised", message, evidence, concerned, "high", action, caution, is_grave=True, voids_verdict=voids)
