# With mirrored prototypes, which need takes=neutral, and coefficients for each template's region.
defaults: [linear]
doubled: true
inner:
  texture: {_target_: vvtorch.nn.CrossValidatedBasis}
  regions: [468, 473, 4, 13]
