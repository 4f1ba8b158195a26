"""The pairs that are worth sending to a model judge."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from harness.config import Config
from harness.data.dataset import Dataset
from harness.data.hashing import pair_keys
from harness.data.judgments import Judgments
from harness.errors import ConfigError
from harness.records.run import Run, RunName
from harness.report.tables import as_sheet
from harness.review.evaluator import Evaluator
from harness.study.datasets import snapshot
from harness.study.judgments import stored_judgments
from harness.study.study import Study


def pairs_to_label(data: Dataset, runs: Sequence[Run], config: Config, judgments: Judgments) -> pd.DataFrame:
    """Every result in some run's top, with its text.

    Judged ones are among them, as they show what the judge is worth. Nothing tells the judge who returned a result,
    or what people thought of it.
    """
    evaluator = Evaluator.of(data, {RunName(run.record.id, run.record.id): run for run in runs}, config, judgments)
    data, rows = evaluator.data, evaluator.collection.source[evaluator.stake > 0]
    rows = rows[np.lexsort((pair_keys(data.rows.iloc[rows]), pd.factorize(data.queries[rows])[0]))]
    return data.for_a_judge(rows, {"model_label": np.nan})


def stored_pairs_to_label(study: Study) -> pd.DataFrame:
    runs = [run.load() for run in study.runs() if run.record.status == "ok"]
    if not runs:
        raise ConfigError(f"{study.name} has no finished run yet. Run its sweep again.")
    return pairs_to_label(snapshot(study), runs, study.config, stored_judgments(study))


def pairs_as_text(pairs: pd.DataFrame, ending: str) -> str:
    """Ids are exactly as they came, as the labels will be joined on them."""
    if ending.lower() == ".jsonl":
        return str(pairs.to_json(orient="records", lines=True, force_ascii=False))
    if ending.lower() == ".csv":
        return as_sheet(pairs, verbatim=("query", "doc"))
    raise ConfigError("out= must end in .jsonl or .csv.")
