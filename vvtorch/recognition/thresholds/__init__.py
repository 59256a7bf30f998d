"""Deciding whether a best match is good enough to give its name."""
