"""The `tflite` source."""
