"""What the benchmarks share: timing, generated data and tables."""

import os
import sys
import time
from pathlib import Path

import numpy as np


def best_time(call, repeats=7):
    """The fastest of several calls, in seconds, after one to warm up."""
    call()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def public_data():
    if "HARNESS_TEST_DATA" not in os.environ:
        sys.exit("Set HARNESS_TEST_DATA to the folder of public data sets (see docs/benchmarks.md).")
    return Path(os.environ["HARNESS_TEST_DATA"])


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
