# The enrolled photo alone, at its labelled pose.
_target_: vvtorch.synthesis.RealView
