"""PyTorch models as sources, and their export to ONNX."""
