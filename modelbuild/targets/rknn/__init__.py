"""The `rknn` target."""
