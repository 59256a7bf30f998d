_target_: vvtorch.nn.OpticalFlow
quality: fast
