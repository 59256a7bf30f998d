# @package _global_
# vvtorch train experiment=end_to_end: fit the shipped recipe to half of the prototypes, then train it by gradient
# and validate on the other half.
only_for: train
sittings: 16000
held_out: {every: 2, other_sets: false}
descriptor: {steps: 0}
always_tune: true
