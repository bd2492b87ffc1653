"""The tflite target."""
