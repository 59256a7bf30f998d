"""The landmark labels that the finder and the prior learn from."""
