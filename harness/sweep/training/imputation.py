"""Expected grades for unjudged rows, from a model that sees only the fold's training labels."""

import numpy as np

from harness.arrays import Array
from harness.rankers.lightgbm import regress
from harness.rankers.shared import remembered
from harness.sweep.training.parts import Part


def impute(train: Part, wanted: Array, features: tuple[str, ...]) -> Array:
    """A grade for each row of the data; it is filled for the unjudged rows in the mask `wanted`."""
    data = train.data
    judged, blanks = train.only(~np.isnan(data.labels)), Part(data, wanted & np.isnan(data.labels))

    def build() -> Array:
        grades = np.zeros(len(data))
        if len(blanks.rows):
            model = regress(
                judged.table(features).features(),
                judged.labels,
                100,
                num_leaves=8,
                learning_rate=0.06,
                extra_trees=True,
                feature_fraction=0.5,
            )
            grades[blanks.rows] = model.predict(blanks.table(features).features()).clip(0, judged.labels.max())
        return grades

    return remembered(("imputed", judged.table(features).key, blanks.table(features).key), 8 * len(data), build)
