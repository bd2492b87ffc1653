"""The `tensorflow` source, and TensorFlow's graph files."""
