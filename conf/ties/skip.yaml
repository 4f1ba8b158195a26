# @package _global_
ties: skip
