"""The booster's own loss. The rankers translate it; our nearest loss stands in for curves and the census."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from harness.objectives.lists import Lists
from harness.objectives.listwise import CrossEntropyNdcg
from harness.objectives.loss import Loss, Meaning, Policies, Prepared
from harness.objectives.pairwise import LambdaRank, RankNet
from harness.objectives.pointwise import SquaredError

_STAND_INS: dict[str, Loss] = {
    "lambdamart": LambdaRank(),
    "map": LambdaRank(metric="map"),
    "pairwise": RankNet(),
    "xendcg": CrossEntropyNdcg(),
    "regression": SquaredError(),
}


@dataclass(frozen=True)
class Builtin(Loss, name="builtin"):
    family = "built-in"
    loss: Literal["lambdamart", "map", "pairwise", "xendcg", "regression"] = "lambdamart"

    @property
    def stand_in(self) -> Loss:
        return _STAND_INS[self.loss]

    @property
    def meaning(self) -> Meaning:  # type: ignore[override]
        return self.stand_in.meaning

    def axes(self) -> Mapping[str, str]:
        fixed = {"pairs": "top_k", "weighting": "none"}
        return {axis: fixed.get(axis, value) for axis, value in self.stand_in.axes().items()}

    def prepare(self, lists: Lists, policies: Policies, dtype: Any) -> Prepared:
        return self.stand_in.prepare(lists, policies, dtype)
