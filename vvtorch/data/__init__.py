"""Decoding photos, and reading the face sets and their protocols."""
