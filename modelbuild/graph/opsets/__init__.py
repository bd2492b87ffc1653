"""Converting a model to another opset, down or up."""
