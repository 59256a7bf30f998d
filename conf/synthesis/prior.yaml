# The 5×3 grid, from the model's prior.
_target_: vvtorch.synthesis.PriorDeformation
prior: ${parts.prior}
