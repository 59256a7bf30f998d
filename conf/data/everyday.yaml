# @package _global_
# News photos, profiles and old portraits, beside the studio sets that training also needs.
sets: [london, pointing04, lfw, cfp, portraits]
protocols: [lfw-100, cfp-frontal, cfp-profile, cfp-strangers, london-profile, lfw-pairs, cfp-pairs-ff, cfp-pairs-fp]
