_target_: vvtorch.experiments.parts.part_of
model: ${model}
name: finder
