# @package _global_
# A map of accuracy over all 93 poses of Pointing'04.
only_for: eval
protocols: [pointing-all]
