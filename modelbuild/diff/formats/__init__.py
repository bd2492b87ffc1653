"""Running each kind of model file with every tensor kept: one file for each."""
