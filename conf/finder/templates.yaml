# The 1995 paper's, with the protocol's prototypes as its exemplars.
_target_: vvtorch.nn.TemplateFinder
