"""An OpenVINO IR as a source. It is translated to ONNX, so that surgery and every target take it."""
