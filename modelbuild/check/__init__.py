"""Samples, error measures, and the comparisons that use them."""
