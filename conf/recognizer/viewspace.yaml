_target_: vvtorch.recognition.Viewspace
width: 1.0
normalised: false
negatives: false
inverse_distance: false
