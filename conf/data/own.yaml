# @package _global_
# For training only: `faces` is a folder of your own photos, with a prototypes.csv.
sets: [own]
protocols: []
adapt: true
