_target_: vvtorch.recognition.CoefficientRecognizer
ridge: 0.3
shape: 0.3
