# @package _global_
# Every loss at its usual policies.
hydra:
  sweeper:
    params:
      objective: blend,lambdarank,rankmse,mse,logistic,ordinal,ranknet,hinge,bpr,lambdaloss,yeti,listnet,listmle,xendcg,softrank,approx_ndcg,builtin
