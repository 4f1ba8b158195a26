# @package _global_
ties: auto
