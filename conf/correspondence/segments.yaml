# Line segments between the finder's landmarks.
_target_: vvtorch.nn.Segments
