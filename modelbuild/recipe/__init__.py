"""Finding, reading and validating recipes."""
