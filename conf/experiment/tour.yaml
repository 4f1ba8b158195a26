# @package _global_
# All four axes on both boosters.
hydra:
  sweeper:
    params:
      ranker: lightgbm,xgboost
      objective: ranknet,lambdarank
      ties: skip,soft
      unjudged: negative,exclude
      pairs: all,top_k
