"""The `onnx` source."""
