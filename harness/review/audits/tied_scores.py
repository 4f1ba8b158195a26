"""Whether the order of tied scores could move the metric by as much as matters."""

import numpy as np

from harness.errors import quoted
from harness.records.comparisons import Interval, Number, record
from harness.review.audits.finding import Finding, audit
from harness.review.contest import Contest


@record
class Swing:
    swing: Number  # from the worst order of tied scores to the best
    interval: Interval


@audit
def tied_scores(contest: Contest) -> Finding:
    lineup = contest.lineup
    evaluator, metric = contest.evaluator, lineup.metric
    grades, tops = lineup.collection.grades.values, [run.tied.top(metric.depth) for run in lineup.runs]
    best = evaluator.measure([top.untie(grades) for top in tops], "plain", metric)
    worst = evaluator.measure([top.untie(-grades) for top in tops], "plain", metric)
    swings = evaluator.average(best.values - worst.values, lineup.configurations)
    evidence = {name: Swing(swing=swing.mean, interval=swing.interval) for name, swing in swings.items()}
    flagged = [name for name, swing in swings.items() if swing.mean >= lineup.config.eval.min_effect]
    largest = np.nan_to_num([swing.mean for swing in swings.values()]).max()
    message = f"From the worst order of tied scores to the best, {metric} moves by up to {largest:.3f}."
    action = f"Figures here use the `{lineup.collection.conventions.ties}` order. Check how production breaks ties."

    def caution(name: str) -> str:
        swing = swings[name].mean
        return f"{quoted(name)} gives many results equal scores. Their order could move its figure by {swing:.3f}."

    return Finding.about(contest, flagged, message, evidence, action, caution)
