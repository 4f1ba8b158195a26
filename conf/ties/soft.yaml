# @package _global_
ties: soft
