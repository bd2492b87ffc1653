"""The `tensorrt_rtx` target."""
