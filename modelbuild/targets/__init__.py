"""What a model is built into: one file for each target."""
