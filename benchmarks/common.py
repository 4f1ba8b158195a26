"""What the benchmarks share: timing, generated data and tables."""

import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet


def best_time(call, repeats=7):
    """The fastest of several calls, in seconds, after one to warm up."""
    call()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


class Cost(NamedTuple):
    seconds: float
    gigabytes: float  # the peak over the process and its children, counting shared pages once
    output: str
    own_gigabytes: float  # the same without mapped files, whose pages the system can take back
    processor_seconds: float


def run_process(arguments, folder, awaited=None):
    """Run Python in a folder, as a user would. With `awaited`, `seconds` is the time until it prints that text."""
    with tempfile.TemporaryFile("w+") as output:
        start, peak, own, before = time.perf_counter(), 0, 0, sum(os.times()[2:4])
        process = psutil.Popen([sys.executable, *map(str, arguments)], cwd=folder, stdout=output, stderr=output)
        shown = None
        while process.poll() is None:
            if awaited and not shown and awaited.encode() in os.pread(output.fileno(), 1 << 20, 0):
                shown = time.perf_counter() - start
            with suppress(psutil.Error):
                memories = [member.memory_info() for member in (process, *process.children(recursive=True))]
                peak = max(peak, sum(m.rss - m.shared for m in memories) + max(m.shared for m in memories))
                own = max(own, sum(m.rss - m.shared for m in memories))
            time.sleep(0.02)
        seconds = shown or time.perf_counter() - start
        output.seek(0)
        if process.returncode:
            sys.exit(output.read())
        return Cost(seconds, peak / 1e9, output.read(), own / 1e9, sum(os.times()[2:4]) - before)


def run_parts(*parts):
    """Those named on the command line, or all."""
    for part in parts:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()


def public_data():
    if "HARNESS_TEST_DATA" not in os.environ:
        sys.exit("Set HARNESS_TEST_DATA to the folder of public data sets (see docs/benchmarks.md).")
    return Path(os.environ["HARNESS_TEST_DATA"]).resolve()


def web_like(rows, features=136, length=120, seed=0):
    """Features, grades and query numbers of MSLR-WEB's shape: uneven lists, grades 0-4, half of them 0."""
    random = np.random.default_rng(seed)
    sizes = np.maximum(random.gamma(4, length / 4, 2 * rows // length + 9), 2).astype(int)
    queries = np.repeat(np.arange(len(sizes)), sizes)[:rows]
    hidden = random.standard_normal((rows, 8), dtype=np.float32)
    matrix = random.standard_normal((rows, features), dtype=np.float32)
    loadings = random.normal(0, 1, (8, features)) * (random.random((8, features)) < 0.3)
    matrix += hidden @ loadings.astype(np.float32)
    counts = matrix[:, 2::3]
    np.floor(np.exp(counts / 2, out=counts), out=counts)  # a third of the features are small counts
    relevance = hidden[:, 0] + 0.6 * hidden[:, 1] * (hidden[:, 2] > 0) + 0.5 * np.abs(hidden[:, 3])
    relevance += random.normal(0, 0.5, len(sizes))[queries] + random.normal(0, 1, rows)
    grades = np.digitize(relevance, np.quantile(relevance, [0.52, 0.84, 0.974, 0.992]))
    return matrix.round(5, out=matrix), grades.astype(float), queries


def show(header, rows):
    """Print a Markdown table."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row) + " |")
    print(flush=True)


def write_web_like(path, rows):
    """The same data as LETOR text, CSV or Parquet, by the ending of the name."""
    features, grades, queries = web_like(rows)
    columns = {"label": grades.astype(int), "query": queries} | {
        f"f{n + 1}": column for n, column in enumerate(features.T)
    }
    table = pa.table(columns)
    if path.suffix == ".parquet":
        return pyarrow.parquet.write_table(table, path)
    if path.suffix == ".csv":
        return pyarrow.csv.write_csv(table, path)
    prefixes = ["", "qid:", *(f"{n + 1}:" for n in range(features.shape[1]))]
    with path.open("w") as file:
        for batch in table.to_batches(20_000):
            cells = [
                pc.binary_join_element_wise(p, c.cast(pa.string()), "")
                for p, c in zip(prefixes, batch.columns, strict=True)
            ]
            file.write("\n".join(pc.binary_join_element_wise(*cells, " ").to_pylist()) + "\n")
    return None
