"""Model judges alone. Their labels are completed as people's are, but say nothing of what people would find."""

from harness.estimation import judgments
from harness.estimation.estimator import Estimator
from harness.estimation.lineup import Lineup


class Opinion(judgments.Completed):
    @property
    def gains(self) -> None:
        return None


def estimator(lineup: Lineup) -> Estimator:
    return judgments.estimator(lineup, Opinion)
