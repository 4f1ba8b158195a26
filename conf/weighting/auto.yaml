# @package _global_
weighting: auto
