# vvtorch train: fit a model to labelled faces, and write model.safetensors in the run's folder.
defaults:
  - run
  - _self_
  - data: all
  - experiment: null

adapt: false              # Keep the recognizer of `model`, and fit it to the photos. It suits a few hundred photos.
landmarks: landmarks.npz  # What `vvtorch landmarks` wrote, under `faces`.
backgrounds: []           # Folders of faceless photos, to go behind heads and to show the finder what is no face.
loaders: 0                # Processes that draw batches. A GPU needs several.

held_out:                 # Whom the recognizer does not see. It is judged on them, and they set its threshold.
  every: null             # One person in this many. By default as `data.sets.held_out` has it, or half of a few.

finder:
  train: false            # Otherwise it is taken from `model`.
  detector_steps: [2000, 1500, 2000]  # For each round. Between rounds it labels more photos, and mines false faces.
  landmarker_steps: [2000, 2500, 6000]
  batch: 128
  drawn_backgrounds: 600
  bystander_photos: 1500  # News photos that YuNet searches for other faces. With 0, YuNet is not needed.
  mining_views: 40000

recognizer:
  steps: 2000
  batch: 96               # People, each in two photos.
  widths: [64, 128]       # The net's channels, at a quarter and an eighth of the texture's resolution.
  blocks: [1, 2, 1]       # Its residual blocks at each, and then those that see only their own patch.
  spoilt: 0.3             # The share of photos that also give a blurred, covered, small or printed copy.
  lamps: 2000             # Ways of relighting a face.
  tuning_steps: 0         # Of training through the ops, afterwards.
  tuning_batch: 32
  always_tune: false      # Otherwise tuning is kept only if held-out people gain.

augment:                  # The share of each batch that gets each change.
  blend: 0.3              # Linear classes: a mix of two people.
  bend: 0                 # A warp that both photos share.
  relight: 0.5            # Virtual lighting.
  turn: 0.2               # A virtual turn.
  alone: 0.05             # How often to draw somebody with one photo, whose two halves make the pair.

hydra:
  help:
    header: |
      vvtorch train: fit a model to labelled faces. For example:

        vvtorch train data=folder faces=people/ hydra.run.dir=mine
        vvtorch train data=own faces=prototypes/ hydra.run.dir=mine
        vvtorch train faces=DIR experiment=shipped
