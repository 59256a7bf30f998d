# The regularization network of Appendix A.
defaults: [linear]
inner:
  texture: {_target_: vvtorch.nn.RegularizationNetwork}
  shape: {_target_: vvtorch.nn.RegularizationNetwork, ridge: 0.03}
