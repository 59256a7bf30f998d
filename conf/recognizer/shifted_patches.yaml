_target_: vvtorch.recognition.ShiftedPatches
size: 16
shift: 3
