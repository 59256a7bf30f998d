# kornia downloads the weights on first use.
_target_: vvtorch.nn.yunet.YuNetFinder
landmarker: ${parts.landmarker}
