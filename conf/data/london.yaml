# @package _global_
sets: [london]
protocols: [london]
