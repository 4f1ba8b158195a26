"""The usual Hydra script: every job reads the text file and bins it."""

import hydra
from cell import bin_parts, run
from sklearn.datasets import load_svmlight_file


@hydra.main(version_base="1.3")
def main(config):
    features, labels, queries = load_svmlight_file("data.txt", query_id=True)
    parts = bin_parts(config.library, features.toarray(), labels, queries)
    run(config.library, parts, config.objective, config.rate, config.leaves)


main()
