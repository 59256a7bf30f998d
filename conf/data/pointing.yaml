# @package _global_
sets: [pointing04]
protocols: [pointing-grid]
