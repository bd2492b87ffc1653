"""A model of timm, the PyTorch Image Models."""
