# @package _global_
weighting: query
