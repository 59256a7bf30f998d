_target_: vvtorch.nn.OpticalFlow
quality: balanced
