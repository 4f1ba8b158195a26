"""Reading a file of MSLR-WEB's shape, each reader as a whole process.

python benchmarks/reading.py [letor] [csv] [parquet]
"""

import tempfile
from pathlib import Path

from common import run_parts, run_process, show, write_web_like

ROWS, FEATURES, REPEATS = 600_000, 136, 3
READER = """
from pathlib import Path
from harness.io.reader import Table
Table([Path(path)], "query".__eq__, "query".__eq__).whole(lambda name: name.startswith("f"))
"""
STORED = """
from pathlib import Path
from harness.config import DataConfig
from harness.study.loader import load_cached
load_cached(DataConfig(path=path), Path("outputs/data"))
"""
OURS = {"harness.load": "import harness; harness.load(path)", "Ours, from the cache": STORED}


def measure(name, programs):
    """The fastest of a few turns, so the first, which fills the cache, does not count."""
    with tempfile.TemporaryDirectory() as folder:
        write_web_like(Path(folder, name), ROWS)
        turns = [
            [run_process(["-c", f"path = {name!r}\n{program}"], folder) for program in programs.values()]
            for _ in range(REPEATS)
        ]
    rows = [
        [reader, f"{cost.seconds:.1f}", f"{cost.processor_seconds:.1f}", f"{cost.own_gigabytes:.2f}"]
        for reader, cost in zip(programs, map(min, zip(*turns, strict=True)), strict=True)
    ]
    show([name, "Seconds", "Processor seconds", f"Peak GB (the matrix is {ROWS * FEATURES * 4 / 1e9:.2f})"], rows)


def letor():
    peers = {  # scikit-learn is spared the query ids: with them its time grows with the square of the rows
        "scikit-learn": "from sklearn.datasets import load_svmlight_file; load_svmlight_file(path)",
        "XGBoost": "import xgboost; xgboost.DMatrix(path + '?format=libsvm')",
    }
    measure("data.txt", peers | OURS)


def csv():
    measure("data.csv", {"pandas": "import pandas; pandas.read_csv(path)", "Our reader": READER} | OURS)


def parquet():
    measure("data.parquet", {"pandas": "import pandas; pandas.read_parquet(path)", "Our reader": READER} | OURS)


if __name__ == "__main__":
    run_parts(letor, csv, parquet)
