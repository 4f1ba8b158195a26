"""A careful script: reads Parquet once, bins once, trains on all cores.

Arguments: the library, then objectives, rates and leaves, each with commas.
"""

import sys
from itertools import product

import pandas as pd
from cell import bin_parts, run

library, objectives, rates, sizes = (argument.split(",") for argument in sys.argv[1:])
table = pd.read_parquet("data.parquet")
labels, queries, _ = (table.pop(name).to_numpy() for name in ("label", "query", "fold"))
parts = bin_parts(*library, table.to_numpy(), labels, queries)
for objective, rate, leaves in product(objectives, rates, sizes):
    run(*library, parts, objective, float(rate), int(leaves))
