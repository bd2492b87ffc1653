"""What a model file holds, read without running it."""
