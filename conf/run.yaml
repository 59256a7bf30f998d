# What every run shares.
faces: ${oc.env:VVTORCH_FACES,null}  # The folder of the face sets or, with data=folder, of the people.
model: null   # A model file. By default, the shipped one.
device: null  # By default, CUDA if there is one.
seed: 0

hydra:
  job:
    name: vvtorch
  run:
    dir: outputs/${hydra.job.config_name}/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: outputs/${hydra.job.config_name}/${now:%Y-%m-%d_%H-%M-%S_%f}
