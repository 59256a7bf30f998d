"""Training and evaluation runs. Only this package imports Hydra."""
