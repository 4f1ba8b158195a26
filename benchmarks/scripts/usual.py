"""The usual Hydra script: every job reads the text file and bins it."""

import time
from pathlib import Path

import hydra
import numpy as np
from cell import bin_parts, run
from sklearn.datasets import load_svmlight_file


@hydra.main(version_base="1.3")
def main(config):
    start = time.perf_counter()
    features, labels = load_svmlight_file("data.txt")  # its query_id=True takes quadratic time
    with Path("data.txt").open() as file:
        queries = np.array([int(line.split(maxsplit=2)[1][4:]) for line in file])
    parts = bin_parts(config.library, features.toarray(), labels, queries)
    run(config.library, parts, config.objective, config.rate, config.leaves)
    print("job seconds", time.perf_counter() - start)


main()
