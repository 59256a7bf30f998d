# Goes with takes=smiling.
_target_: vvtorch.synthesis.virtual_expression
between: ${correspondence}
