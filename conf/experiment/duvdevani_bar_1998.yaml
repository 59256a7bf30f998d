# @package _global_
# The experiments of Duvdevani-Bar et al. (1998), and its closing conjecture.
only_for: eval
protocols: [london-18]

every_way: ways=3 with_enrolled=true
plain: recognizer=regional recognizer.width=1 recognizer.whiten=false

rows:
  single_rbf: recognizer=single_rbf ${every_way}
  viewspace: recognizer=viewspace ${every_way}
  viewspace_normalised: recognizer=viewspace recognizer.normalised=true ${every_way}
  # One improvement at a time.
  with_front_end: ${plain} recognizer.negatives=false recognizer.regions=1
  with_regions: ${plain} recognizer.negatives=false
  with_negatives: ${plain}
  with_whitening: recognizer=regional recognizer.width=1
  improved: recognizer=regional ${every_way}
  # Against the number of reference faces.
  viewspace_normalised_3: recognizer=viewspace recognizer.normalised=true prototypes=3
  viewspace_normalised_10: recognizer=viewspace recognizer.normalised=true prototypes=10
  viewspace_normalised_20: recognizer=viewspace recognizer.normalised=true prototypes=20
  viewspace_normalised_40: recognizer=viewspace recognizer.normalised=true prototypes=40
  improved_3: recognizer=regional prototypes=3
  improved_5: recognizer=regional prototypes=5
  improved_10: recognizer=regional prototypes=10
  improved_20: recognizer=regional prototypes=20
