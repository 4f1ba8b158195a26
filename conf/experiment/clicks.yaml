# @package _global_
# A click log of the built-in collection, trained on with and without a correction for position.
data: {simulator: {sessions: 40}}

hydra:
  sweeper:
    params:
      debias: none,ips
