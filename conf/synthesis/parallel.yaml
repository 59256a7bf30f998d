_target_: vvtorch.synthesis.Mirrored
prior: ${parts.prior}
inner:
  _target_: vvtorch.synthesis.ParallelDeformation
  between: ${correspondence}
  within: ${within}
  prototype: ${prototype}
