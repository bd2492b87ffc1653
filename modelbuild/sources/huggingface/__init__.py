"""A vision model of Hugging Face transformers."""
