"""Recognizers that compare patches of shape-free faces."""
