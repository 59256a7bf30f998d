"""Fitting each part of a model to the prototypes."""
