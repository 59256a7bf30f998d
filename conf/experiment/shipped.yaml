# @package _global_
# vvtorch train experiment=shipped: the whole recipe of the shipped model. The backgrounds are Debian's
# mate-backgrounds, lomiri-wallpapers-16.04 and plasma-workspace-wallpapers.
only_for: train
sets: [london, pointing04, lfw, cfp, portraits]
backgrounds: [/usr/share/backgrounds, /usr/share/wallpapers]
finder:
  train: true
recognizer:
  steps: 8000
