_target_: vvtorch.synthesis.Mirrored
prior: ${parts.prior}
inner: {_target_: vvtorch.synthesis.RealView}
