# Optical flow that begins at the line segments' flow. The sets have too few frames for flow alone.
_target_: vvtorch.nn.OpticalFlow
quality: fast
start: {_target_: vvtorch.nn.Segments}
