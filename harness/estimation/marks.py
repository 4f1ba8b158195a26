"""Only relevant documents are marked. Nothing shows what an irrelevant one looks like, so nothing is estimated."""

from collections.abc import Callable

from harness.estimation.differences import Difference
from harness.estimation.estimator import Estimator
from harness.estimation.judges import checked_judges
from harness.estimation.lineup import Lineup, RankedRun
from harness.records.comparisons import Outcome

_NEARLY_ALL = 0.95


class Marks(Estimator):
    def contradicts(self, outcome: Outcome, baseline: RankedRun, condensed: Callable[[], Difference]) -> bool:
        """Against a baseline that chose what could be marked, only a win means anything."""
        return self.lineup.has_unjudged and outcome != "better" and self._chose_the_marks(baseline)

    def _chose_the_marks(self, baseline: RankedRun) -> bool:
        """The incumbent did. An imported baseline may have, if it returns nearly all that is marked."""
        if baseline.record.kind != "imported":
            return baseline.record.is_incumbent
        relevant = self.lineup.collection.grades.relevant
        return bool(relevant[baseline.ranking.rows].sum() >= _NEARLY_ALL * relevant.sum())


def estimator(lineup: Lineup) -> Estimator:
    return Marks(lineup, checked_judges(lineup, None))
