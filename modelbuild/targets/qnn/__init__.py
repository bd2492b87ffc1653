"""The `qnn` target."""
