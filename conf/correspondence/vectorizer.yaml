_target_: vvtorch.nn.ImageVectorizer
iterations: 4
