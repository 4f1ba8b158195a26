# @package _global_
ties: random
