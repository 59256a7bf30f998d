# Texture only, as the paper ran it.
_target_: vvtorch.synthesis.Mirrored
prior: ${parts.prior}
inner:
  _target_: vvtorch.synthesis.LinearClasses
  between: ${correspondence}
  components: null
  regions: []
  residual: false
doubled: false
