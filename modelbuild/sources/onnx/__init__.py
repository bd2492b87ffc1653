"""The sources that give ONNX as it is: `onnx`, `onnx_text` and `python`."""
