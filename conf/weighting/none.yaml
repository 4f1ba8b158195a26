# @package _global_
weighting: none
