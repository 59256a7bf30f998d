# vvtorch eval: measure accuracy, and write results.json, probes.csv and plots in the run's folder.
defaults:
  - run
  - _self_
  - experiment: accuracy

protocols: ???
conditions: [clean]   # What is done to the probes. See vvtorch/experiments/conditions.py.
rows:                 # Each row's name, and how its recognizer is made from the model.
  vvtorch:
    _target_: vvtorch.experiments.evaluate.default_recognizer
