"""Shrinking a graph on which a target fails to the few nodes that still fail in the same way."""
