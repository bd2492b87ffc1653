"""What a model's outputs mean: from a photograph to its predictions."""
