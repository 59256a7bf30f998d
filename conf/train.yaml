# vvtorch train: fit a model to the prototypes, and write model.safetensors in the run's folder.
defaults:
  - run
  - _self_
  - experiment: null

sets: [london, pointing04]
backgrounds: []  # Folders of faceless photos, to go behind heads and to teach the finder what is no face.
drawn_backgrounds: 600

finder:
  train: false   # Otherwise it is taken from `model`.
  detector: {steps: 4000, batch: 64}
  landmarker: {steps: 8000, batch: 96}

recognizer:
  sittings: 24000  # Degraded copies of the prototypes' photos.
  steps: 4000
  batch: 48

threshold:
  steps: 1500    # For the second recognizer, which leaves people out to serve as strangers.
