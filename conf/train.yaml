# vvtorch train: fit a model to the prototypes, and write model.safetensors in the run's folder.
defaults:
  - run
  - data: all
  - _self_
  - experiment: null

backgrounds: []        # Folders of faceless photos, to go behind heads and to teach the finder what is no face.
drawn_backgrounds: 600
lamps: 2000            # Ways of relighting a face.
sittings: 24000        # Degraded copies of the prototypes' photos.

finder:
  train: false         # Otherwise it is taken from `model`.
  detector: {steps: 4000, batch: 64}
  landmarker: {steps: 8000, batch: 96}

held_out:              # Whom a first, trial recognizer does not see. It is validated and gets its threshold on them.
  every: 3             # One person in this many,
  other_sets: true     # and all of every set but the largest, as unfamiliar cameras.

descriptor:
  trial_steps: 1500
  steps: 6000          # On everybody. With 0, the trial recognizer is the result.
  batch: 48

tuning: {steps: 600, batch: 32, every: 100}
always_tune: false     # Otherwise tuning is kept only if the trial then errs less, and names no fewer people.

hydra:
  help:
    header: |
      vvtorch train: fit a model to prototypes. For example:

        vvtorch train data=own faces=prototypes/ hydra.run.dir=mine
        vvtorch train faces=DIR experiment=end_to_end
