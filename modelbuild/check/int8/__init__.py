"""Quantizing to INT8, and judging what it costs."""
