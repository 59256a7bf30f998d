"""The recognizers of Beymer and Poggio (1995)."""
