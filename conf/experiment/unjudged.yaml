# @package _global_
# What to do with unjudged rows, for a loss of each family.
hydra:
  sweeper:
    params:
      objective: blend,lambdarank,mse,ranknet
      unjudged: negative,exclude,downweight,impute,cautious
