# @package _global_
# Every objective family, tie policy, unjudged policy and pair sampler.
ranker: {rounds: 100, learning_rate: 0.1}

hydra:
  sweeper:
    params:
      objective: mse,ranknet,lambdarank,listnet,builtin
      ties: skip,soft,random
      unjudged: negative,exclude,downweight,impute,cautious
      pairs: all,top_k,per_doc,per_query,hard
