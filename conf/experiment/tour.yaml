# @package _global_
# All four axes on both boosters.
ranker: {rounds: 100, learning_rate: 0.1}

hydra:
  sweeper:
    params:
      ranker: lightgbm,xgboost
      objective: ranknet,lambdarank
      ties: skip,soft
      unjudged: negative,exclude
      pairs: all,hard
