# @package _global_
# Every protocol, beside the same features with no virtual views.
only_for: eval
rows:
  vvtorch: ""
  eyes_only: recognizer=eyes_only
