# @package _global_
# vvtorch train experiment=end_to_end: fit a recognizer to half of the prototypes, then train it through the ops,
# and validate on the other half.
only_for: train
held_out: {every: 2}
recognizer: {steps: 300, spoilt: 1.0, tuning_steps: 600, always_tune: true}
