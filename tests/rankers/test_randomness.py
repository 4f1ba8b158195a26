"""What says that it draws at random does, and nothing else: a review counts the luck of a seed by it."""

import numpy as np
import pytest
from support import table, train

import harness
from harness.review.training_noise import draws_at_random

CASES = [
    ({"objective": "ranknet"}, False),
    ({"objective": "ranknet", "pairs": "hard"}, False),
    ({"objective": "ranknet", "ties": "random"}, True),
    ({"objective": "ranknet", "pairs": {"name": "per_doc", "partners": 2}}, True),
    ({"objective": "ranknet", "pairs": {"name": "per_query", "budget": 5}}, True),
    ({"objective": "yeti"}, True),
    ({"objective": "xendcg"}, True),
    ({"ranker": {"name": "lightgbm", "rounds": 5}}, True),
    ({"ranker": {"name": "xgboost", "rounds": 5}}, True),
    ({"ranker": {"name": "lightgbm", "rounds": 5, "recipe": "stock"}}, False),
    ({"ranker": {"name": "xgboost", "rounds": 5, "recipe": "stock"}}, False),
]


@pytest.mark.parametrize(("keys", "is_random"), CASES, ids=str)
def test_another_seed_trains_another_model_only_where_the_record_says_so(keys, is_random):
    data, usual = harness.load(table(30)), {"ranker": {"name": "linear", "rounds": 5}, "objective": "mse"}
    first, second = (train(data, **usual | keys, seed=seed) for seed in (0, 1))
    assert draws_at_random(first.record) is is_random
    assert np.allclose(first.scores, second.scores) != is_random
