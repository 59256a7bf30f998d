# Line segments between the points in the file `points`.
_target_: vvtorch.nn.Segments
lines: {_target_: vvtorch.experiments.parts.placed_lines, faces: "${faces}", points: "${points}"}
