"""The best and the worst order of a list. A metric that scores them alike can compare nothing."""

import numpy as np

from harness.errors import ConfigError
from harness.metrics.grades import Grades
from harness.metrics.ranking import Ranking


def best_and_worst(ranking: Ranking, grades: Grades) -> list[Ranking]:
    all_tied = ranking._replace(scores=np.zeros(len(ranking.rows)))
    return [all_tied.untie(sign * grades.values) for sign in (1, -1)]


def blind_metric(metric: object) -> ConfigError:
    return ConfigError(
        f"{metric} is the same for the best and the worst order of every query here, so it cannot compare runs. "
        "Choose another eval.metric or a lower cutoff, or say what is relevant with eval.relevant or data.scale."
    )
