# @package _global_
# What to do with unjudged rows, for a loss of each family.
hydra:
  sweeper:
    params:
      objective: lambdarank,mse,ranknet,listnet
      unjudged: negative,exclude,downweight,impute
