# @package _global_
# Which pairs to train on.
hydra:
  sweeper:
    params:
      objective: ranknet,lambdarank
      pairs: all,per_doc,per_query,top_k,hard
