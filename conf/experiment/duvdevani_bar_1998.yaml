# @package _global_
# The experiments of Duvdevani-Bar et al. (1998), and its closing conjecture.
only_for: eval
protocols: [pointing-30, london-18]
by_protocol:
  pointing-30: folds=true  # All 15 people, each half with the other as its reference faces.

every_way: ways=3 with_enrolled=true
negatives: recognizer=viewspace recognizer.negatives=true
london: protocols=[london-18]
plain: recognizer=regional recognizer.width=1 recognizer.whiten=false

rows:
  single_rbf: recognizer=single_rbf ${every_way}
  viewspace: recognizer=viewspace ${every_way}
  viewspace_normalised: recognizer=viewspace recognizer.normalised=true ${every_way}
  viewspace_inverse_distance: recognizer=viewspace recognizer.inverse_distance=true ${every_way}
  viewspace_negatives: ${negatives} ${every_way}
  viewspace_negatives_normalised: ${negatives} recognizer.normalised=true ${every_way}
  # One improvement at a time.
  with_front_end: ${plain} recognizer.negatives=false recognizer.regions=1 ${london}
  with_regions: ${plain} recognizer.negatives=false ${london}
  with_negatives: ${plain} ${london}
  with_whitening: recognizer=regional recognizer.width=1 ${london}
  improved: recognizer=regional ${every_way} ${london}
  no_modules: recognizer=regional recognizer.with_modules=false ${every_way} ${london}
  # Against the number of reference faces.
  viewspace_normalised_3: recognizer=viewspace recognizer.normalised=true prototypes=3 ${london}
  viewspace_normalised_10: recognizer=viewspace recognizer.normalised=true prototypes=10 ${london}
  viewspace_normalised_20: recognizer=viewspace recognizer.normalised=true prototypes=20 ${london}
  viewspace_normalised_40: recognizer=viewspace recognizer.normalised=true prototypes=40 ${london}
  improved_3: recognizer=regional prototypes=3 ${london}
  improved_5: recognizer=regional prototypes=5 ${london}
  improved_10: recognizer=regional prototypes=10 ${london}
  improved_20: recognizer=regional prototypes=20 ${london}
