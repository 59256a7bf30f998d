_target_: vvtorch.recognition.TemplateRecognizer
gradients: true
flow: true
winnow: true
evened: false
