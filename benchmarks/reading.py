"""Reading a file of MSLR-WEB10K's shape, each reader in a process of its own. Imports are not timed."""

import tempfile
from pathlib import Path

from common import run_process, show, write_web_like

ROWS, FEATURES = 1_200_000, 136
OURS = (
    "import pathlib; from harness.config import DataConfig; from harness.data.loading import load_cached",
    "load_cached(DataConfig(path=path), pathlib.Path('outputs/data'))",
)
# scikit-learn is spared the query ids: with them its time grows with the square of the rows.
READERS = {
    "scikit-learn": ("from sklearn.datasets import load_svmlight_file", "load_svmlight_file(path)"),
    "XGBoost": ("import xgboost", "xgboost.DMatrix(path + '?format=libsvm')"),
    "pandas": ("import pandas", "(pandas.read_csv if path.endswith('csv') else pandas.read_parquet)(path)"),
    "Ours, first read": OURS,
    "Ours, cached": OURS,
    "harness.load": ("import harness.data.loading", "harness.load(path)"),
}
TIMED = "{}; import time; path = {!r}; start = time.perf_counter(); {}; print(time.perf_counter() - start)"

if __name__ == "__main__":
    rows = []
    for name, peers in (
        ("data.txt", ["scikit-learn", "XGBoost"]),
        ("data.csv", ["pandas"]),
        ("data.parquet", ["pandas"]),
    ):
        with tempfile.TemporaryDirectory() as folder:
            write_web_like(Path(folder, name), ROWS)
            for reader in (*peers, *list(READERS)[3:]):
                imports, call = READERS[reader]
                cost = run_process(["-c", TIMED.format(imports, name, call)], folder)
                rows.append([name, reader, f"{float(cost.output.split()[-1]):.2f}", f"{cost.own_gigabytes:.2f}"])
    show(["File", "Reader", "Seconds", f"Peak GB (the matrix is {ROWS * FEATURES * 4 / 1e9:.2f})"], rows)
