# @package _global_
# What equal grades should say, for each loss that cares.
hydra:
  sweeper:
    params:
      objective: ranknet,hinge,listnet,listmle,xendcg
      ties: skip,soft,random
