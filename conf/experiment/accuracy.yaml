# @package _global_
# Every protocol, beside the same features with no virtual views.
protocols: [london, london-turned, pointing-grid, pointing-wide, pointing-far, orl, london-strangers, orl-strangers]
rows:
  eyes_only:
    _target_: vvtorch.experiments.evaluate.eye_aligned
