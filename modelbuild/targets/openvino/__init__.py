"""The `openvino` target, and OpenVINO IR files."""
