"""Training the finder's two networks."""
