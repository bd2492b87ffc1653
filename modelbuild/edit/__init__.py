"""Changes to a graph that a recipe asks for."""
