"""Training the default recognizer."""
