_target_: vvtorch.recognition.TemplateRecognizer
gradients: true
flow: true
winnow: true
evened: false
box: [28, 36]
blur: 0.5
stiffness: 6.0
