# vvtorch eval: measure accuracy, and write results.json, probes.csv and plots in the run's folder.
defaults:
  - run
  - data: all
  - finder: shipped                 # Finds the faces in probes.
  - correspondence: segments        # Relates two people.
  - correspondence@within: refined  # Relates two views of one prototype.
  - synthesis: none
  - recognizer: default
  - _self_
  - experiment: null

conditions: [clean]   # What is done to the probes. Rows after the first condition take its name as a suffix.
prototypes: null      # How many to learn from. By default, as many as the protocol has.
prototype: 0          # For parallel deformation: an index, closest or combination.
takes: turned         # The prototypes' views that a synthesizer learns: turned, neutral or smiling.
points: null          # An .npz of placed points, under `faces`, for correspondence=placed.
real_views: false     # Store each person's real photos in place of virtual views.
folds: false          # In pointing-sitting and pointing-30, also score the prototypes, with the others as theirs.
with_enrolled: false  # Also report with the enrolled photos among the probes.
ways: null            # Also report the choice among this many people.

plots: true           # Also draw curves, mistakes and virtual views, and measure those views.

rows: null            # Each row's name and its overrides. By default, one row of the settings above.
by_protocol: {}       # Overrides for all the rows of a protocol.
only: null            # The names of the rows to run. By default, all.

hydra:
  help:
    header: |
      vvtorch eval: measure accuracy on the face sets. For example:

        vvtorch eval faces=DIR experiment=accuracy
        vvtorch eval faces=DIR data=folder
        vvtorch eval faces=DIR data=pointing synthesis=parallel recognizer=templates
        vvtorch eval --multirun faces=DIR recognizer=default,eyes_only

parts:                # Parts of the model, for the groups to refer to.
  prior: {_target_: vvtorch.experiments.parts.part_of, model: "${model}", name: prior}
  landmarker: {_target_: vvtorch.experiments.parts.part_of, model: "${model}", name: finder.landmarker}
  recognizer: {_target_: vvtorch.experiments.parts.part_of, model: "${model}", name: recognizer}
