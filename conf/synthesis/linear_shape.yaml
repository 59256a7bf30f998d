defaults: [linear]
inner:
  texture: {_target_: vvtorch.nn.LinearBasis, ridge: 0.01}
  shape: {_target_: vvtorch.nn.LinearBasis, ridge: 0.3}
