_target_: vvtorch.recognition.SingleRBF
